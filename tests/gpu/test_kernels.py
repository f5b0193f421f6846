"""What only the Triton back end has: tiles, ordered sums, and launches that never wait for the GPU."""

import contextlib
import itertools
from dataclasses import replace
from functools import partial
from math import nan

import pytest
import torch
from torch.utils._pytree import tree_map, tree_map_only

import visops
from visops._ops.prroi_pool.op import prroi_pool_backward
from visops._runtime import memory
from visops._runtime.dispatch.operator import OPERATORS

from ..contract.cases import Case, assert_all_close, assert_close, deterministic_algorithms, pooling_inputs, random_rois
from ..contract.programs import OperatorCalls, operator_calls, registered_operators
from ..discovery import collect
from .real_layers import Sizes, real_layers

gpu = pytest.importorskip("visops._runtime.gpu", exc_type=ImportError)
launching = pytest.importorskip("visops._runtime.gpu.launching")
pytestmark = pytest.mark.parametrize("kernels", ["triton"], indirect=True)

CASES = {case.name: case for case in collect("CASES")}
REAL_LAYERS = list(itertools.chain(*real_layers(Sizes()).values()))
POOLINGS = {
    "average": partial(visops.roi_align, output_size=2, spatial_scale=0.5, sampling_ratio=2),
    "max": partial(visops.roi_align, output_size=2, spatial_scale=0.5, sampling_ratio=1, pool_mode="max"),
    "roi_pool": partial(visops.roi_pool, output_size=2, spatial_scale=0.5),
}
both_layouts = pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "channels_last"])


@pytest.fixture
def gpu_tiles(monkeypatch):
    """The interpreter gets a GPU's tiles, in place of the larger ones that keep the other tests short."""
    monkeypatch.setattr(gpu, "TILE_GROWTH", 1)


@pytest.fixture
def launches(monkeypatch):
    """The kernel, device and arguments of each launch, which is not made."""
    noted = []

    def note(kernel, grid, device, args, options):
        noted.append((kernel.__name__, device, args))
        return lambda *args: None

    monkeypatch.setattr(launching, "_start", note)
    return noted


def _assert_matches_the_reference(case, inputs, guards, mode=contextlib.nullcontext):
    with mode():
        got = case.run(tree_map(guards.around, inputs))
    with visops.backend("reference"):
        assert_all_close(got, case.run(tree_map(lambda t: t.cpu().float() if t.itemsize == 2 else t.cpu(), inputs)))


def _pooling(name, make):
    return Case(name, POOLINGS[name], make, ("input",), ("input",))


@both_layouts
@pytest.mark.parametrize("name", POOLINGS)
def test_pooling_over_several_tiles(name, channels_last, kernels, device, gpu_tiles, guards):
    # With under eight channels an NCHW map is read in place.
    channels, count = (130, 5) if channels_last else (7, 33)
    case = _pooling(name, pooling_inputs("input", channels, count, height=4, width=5))
    _assert_matches_the_reference(case, case.inputs(device=device, channels_last=channels_last), guards)


def test_box_gradient_over_several_tiles(kernels, device, gpu_tiles, guards):
    case = replace(CASES["prroi_pool-odd_channels"], make=pooling_inputs("features", 7, 33, height=3, width=3))
    _assert_matches_the_reference(case, case.inputs(device=device), guards)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, deterministic_algorithms], ids=["atomic", "deterministic"])
def test_convolution_over_several_tiles(mode, kernels, device, gpu_tiles, guards):
    def make():
        operands = {
            "features": torch.randn(2, 34, 16, 17),
            "weight": torch.randn(66, 34, 1, 2),
            "bias": torch.randn(66),
        }
        return operands | {"mask": torch.rand(2, 16, 16) < 0.09}

    case = replace(CASES["masked_conv2d-guided_anchors"], call=visops.masked_conv2d, make=make)
    _assert_matches_the_reference(case, case.inputs(device=device), guards, mode)


def test_shift_over_several_tiles(kernels, device, guards):
    inputs = {"input": torch.randn(1, 11, 6, 90), "shift": torch.tensor([[-2.25, 8.5]])}
    _assert_matches_the_reference(CASES["tin_shift-blend"], tree_map(lambda t: t.to(device), inputs), guards)


@pytest.mark.parametrize("name", POOLINGS)
def test_ordered_sums_over_several_squares(name, kernels, device, gpu_tiles, guards):
    def make():
        # Distant boxes fill the first scan of the list, and the others cross the squares' borders.
        near = [[1, 9, 11, 21, 19], [1, 13, 3, 19, 18], [0, 18, 14, 12, 20]]
        return {"input": torch.randn(2, 17, 10, 11), "rois": torch.tensor([[0, 90, 90, 91, 91.0]] * 63 + near)}

    case = _pooling(name, make)
    _assert_matches_the_reference(case, case.inputs(torch.bfloat16, device, True), guards, deterministic_algorithms)


def test_ordered_sums_over_a_pyramid_of_mixed_layouts(kernels, device, guards):
    case = CASES["multilevel_roi_align"]
    inputs = case.inputs(device=device)
    inputs["features"][1] = inputs["features"][1].contiguous(memory_format=torch.channels_last)
    _assert_matches_the_reference(case, inputs, guards, deterministic_algorithms)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, deterministic_algorithms], ids=["atomic", "deterministic"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("channels", [3, 8], ids=["in_place", "by_pixel"])
def test_a_gradient_can_be_added_to_a_buffer(channels, dtype, mode, kernels, device, guards):
    grad, before = torch.randn(2, channels, 1, 2).to(device, dtype), torch.randn(1, channels, 4, 5).to(device, dtype)
    arguments, buffer = (random_rois(2, 1, 4, 5).float().to(device), (1, 4, 5), False, 1.0), guards.around(before)
    with mode():
        prroi_pool_backward.into([buffer], grad, *arguments, accumulate=True)
    with visops.backend("reference"):
        assert_close(buffer, before + prroi_pool_backward(grad.float(), *arguments))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [0, 1, 2, 3, 40])
def test_counted_samples_weigh_what_listed_ones_do(sampling_ratio, aligned, kernels, device):
    """Corners on a grid put many samples exactly on pixels and on the map's edges; half the boxes are inverted."""
    features = torch.randn(1, 1, 5, 6, device=device)
    corners = torch.cat([torch.randint(-6, 19, (60, 4)) / 2, torch.randint(-20, 26, (20, 4)), torch.rand(5, 4) * 7])
    rois = torch.nn.functional.pad(corners, (1, 0)).to(device)
    got = visops.roi_align(features, rois, (1, 3), sampling_ratio=sampling_ratio, aligned=aligned)
    with visops.backend("reference"):
        assert_close(got, visops.roi_align(features, rois, (1, 3), sampling_ratio=sampling_ratio, aligned=aligned))


@pytest.fixture(params=["highest", "high", "medium"])
def allows_tf32(request, device):
    has_tf32 = not torch.version.hip and gpu.capability(torch.device(device)) >= 80
    torch.set_float32_matmul_precision(request.param)
    yield request.param != "highest" and has_tf32
    torch.set_float32_matmul_precision("highest")


def test_masked_convolution_follows_the_precision_of_matrix_products(allows_tf32, kernels, device, launches):
    case = CASES["masked_conv2d-guided_anchors"]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=not allows_tf32):
        case.run(case.inputs(device=device))
    precisions = [arg for _, _, args in launches for arg in args if isinstance(arg, str)]
    assert precisions == ["tf32" if allows_tf32 else "ieee"] * 3


def test_operands_are_rounded_to_tf32_not_cut(allows_tf32, kernels, device):
    features = torch.tensor([1 + 0.75 * 2**-10, -1 - 0.25 * 2**-10, nan, 3e38], device=device).view(4, 1, 1, 1)
    one = torch.ones(1, 1, 1, 1, device=device)
    want = torch.tensor([1 + 2**-10, -1, nan, 1806 * 2.0**117]) if allows_tf32 else features.flatten().cpu()
    got = visops.masked_conv2d(features, one[0], one).flatten().cpu()
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, deterministic_algorithms], ids=["atomic", "deterministic"])
@pytest.mark.parametrize("name", registered_operators())
def test_an_operator_waits_for_the_gpu_only_if_it_is_tagged(name, mode, kernels, launches, monkeypatch):
    """Reading a tensor makes the host wait. A meta tensor has nothing to read, and raises."""
    op, arguments = OPERATORS[name], tree_map_only(torch.Tensor, torch.Tensor.detach, operator_calls(False)[name])
    outputs, fill = op.overload(*(on_meta := tree_map(_on_meta, arguments))), op.implementations.on(torch.device("cpu"))
    monkeypatch.setattr(memory, "allocate", memory.TensorSpec.empty)
    waits = torch.Tag.cudagraph_unsafe in op.overload.tags
    with (
        mode(),
        pytest.raises((RuntimeError, NotImplementedError), match="meta") if waits else contextlib.nullcontext(),
    ):
        fill(*(outputs if isinstance(outputs, tuple) else [outputs]), *on_meta)
    assert waits or launches or op.implementations.runs("triton") == "reference"


def _on_meta(value):
    return value.to("meta") if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("name", POOLINGS)
def test_only_boxes_that_cover_an_nchw_map_read_a_copy_of_it(name, kernels, device, launches):
    for count, copies in ((3, 0), (4, 1)):
        launches.clear()
        POOLINGS[name](torch.ones(1, 8, 16, 16, device=device), torch.zeros(count, 5, device=device))
        assert [kernel for kernel, _, _ in launches].count("_transpose") == copies


@pytest.mark.parametrize("add", [False, True], ids=["copy", "add"])
@both_layouts
def test_transposing_over_several_tiles(channels_last, add, kernels, device, guards):
    layouts = [torch.contiguous_format, torch.channels_last][:: -1 if channels_last else 1]
    source, before = (torch.randn(2, 70, 17, 19, device=device).contiguous(memory_format=layout) for layout in layouts)
    gpu.copy([target := guards.around(before)], [guards.around(source)], add)
    assert target.equal(before + source if add else source)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", REAL_LAYERS, ids=lambda case: case.name)
def test_a_cuda_graph_replays_a_call(case, kernels, device):
    """A graph records only what is launched on the current stream, without waiting."""
    with OperatorCalls() as recorder:
        case.call(**case.inputs(device=device))
    for name, arguments in recorder.calls:
        op, graph = OPERATORS[name].overload, torch.cuda.CUDAGraph()
        want = op(*arguments)
        with torch.cuda.graph(graph):
            got = op(*arguments)
        graph.replay()
        torch.testing.assert_close(got, want, equal_nan=True)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_call_runs_on_its_tensors_gpu(kernels, guards):
    case = CASES["roi_align-box_head"]
    _assert_matches_the_reference(case, case.inputs(device="cuda:1"), guards)


def test_tensors_on_different_devices_raise(kernels, device):
    with pytest.raises(ValueError, match=r"roi_align: rois must be on .*, like input, got meta"):
        visops.roi_align(torch.ones(1, 1, 4, 4, device=device), torch.zeros(1, 5, device="meta"), 2)
