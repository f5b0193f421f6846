"""What the ONNX graphs of the RoI operators, the masked convolution and the shift do beyond the contract."""

import pytest
import torch

import visops
from visops._runtime.dispatch.onnx import FIRST_RELEASE

from ..contract.cases import assert_close, random_rois
from ..contract.test_onnx import session_of
from ..tiers import full, since, slow

pytestmark = [slow, since(FIRST_RELEASE, "export is refused")]

X = torch.arange(16.0).view(1, 1, 4, 4)
DYNAMIC = getattr(torch.export.Dim, "DYNAMIC", None)


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, first, second):
        return self.function(first, second)


def _export(function, *args, **options):
    return torch.onnx.export(Model(function), args, verbose=False, **options)


def _op_types(program):
    return {node.op_type for node in program.model.graph.all_nodes()}


def test_max_mode_is_not_the_built_in_nodes():
    ones, box = torch.ones(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 2, 2]])
    program = _export(visops.RoIAlign(1, sampling_ratio=1, pool_mode="max"), ones, box)
    assert session_of(program)(ones, box)[0].item() == 1


def test_roi_pool_keeps_each_rule_for_bins():
    def both(x, rois):
        return visops.roi_pool(x, rois, 1), visops.roi_pool(x, rois, 1, bins="caffe")

    box = torch.tensor([[0, 0, 0, 1.4, 1.4]])
    assert [output.item() for output in session_of(_export(both, X, box))(X, box)] == [10, 5]


def test_a_fixed_sampling_ratio_gives_the_built_in_node_and_no_loop():
    types = _op_types(_export(visops.RoIAlign(2, sampling_ratio=2), X, torch.tensor([[0.0, 0, 0, 4, 4]])))
    assert "RoiAlign" in types and not types & {"Scan", "NonZero"}


@full
@pytest.mark.parametrize(
    "pool",
    [visops.RoIAlign((2, 3)), visops.RoIAlign((2, 3), pool_mode="max"), visops.RoIPool(2), visops.PrRoIPool((2, 3))],
    ids=["avg", "max", "roi_pool", "prroi_pool"],
)
def test_one_graph_serves_any_map_and_any_box(pool):
    def model(x, rois):
        return pool(x, rois).view(rois.shape[0], x.shape[1] * pool.output_size[0] * pool.output_size[1])

    example = torch.randn(2, 3, 6, 7), random_rois(4, 2, 6, 7).float()
    run = session_of(_export(model, *example, dynamic_shapes=({0: DYNAMIC, 2: DYNAMIC, 3: DYNAMIC}, {0: DYNAMIC})))

    x, rois = torch.randn(3, 3, 12, 9), random_rois(30, 3, 12, 9).float()
    x[:, 0, 5, 4], x[:, 1, 3, 6] = torch.nan, torch.inf
    if getattr(pool, "pool_mode", None) != "avg":
        # The built-in node multiplies border pixels by zero weights.
        x[0, 2, 2:] = -torch.inf
    assert_close(run(x, rois)[0], model(x, rois))

    stray, huge = run(torch.ones(1, 3, 4, 4), torch.tensor([[1.0, 0, 0, 4, 4], [0, -1e9, -1e9, 1e9, 1e9]]))[0]
    assert stray.isnan().all()
    # An average is near 1e-17, and rounding decides which bin gets it.
    want = model(torch.ones(1, 3, 4, 4), torch.tensor([[0, -1e9, -1e9, 1e9, 1e9]]))[0]
    torch.testing.assert_close(huge, want, rtol=2e-5, atol=1e-16)


@full
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64], ids=str)
def test_other_dtypes(dtype):
    def model(x, rois):
        return visops.roi_align(x, rois, 2, sampling_ratio=2), visops.roi_pool(x, rois, 2)

    args = torch.randn(2, 3, 6, 7).to(dtype), random_rois(4, 2, 6, 7).float()
    for got, want in zip(session_of(_export(model, *args))(*args), model(*args), strict=True):
        assert got.dtype == dtype
        assert_close(got, want)


def test_boxes_as_a_list_per_image():
    args = torch.randn(2, 3, 6, 7), [random_rois(count, 1, 6, 7)[:, 1:].float() for count in (2, 3)]
    pool = visops.RoIAlign(2, sampling_ratio=2)
    assert_close(session_of(_export(pool, *args))(*args)[0], pool(*args))


def test_an_input_sized_mask_is_anchored():
    convolution, mask = visops.MaskedConv2d(1, 2, 3, padding=(0, 2)), torch.zeros(1, 4, 4)
    mask[0, 1, 1] = mask[0, 0, 3] = 0.5
    assert_close(session_of(_export(convolution, X, mask))(X, mask)[0], convolution(X, mask))


def test_shifts_that_are_whole_or_not_finite():
    clips, shift = torch.randn(1, 3, 4, 2), torch.tensor([[1, torch.nan, torch.inf, -0.5]])
    clips[0, 0, 0] = torch.nan
    assert_close(session_of(_export(visops.tin_shift, clips, shift))(clips, shift)[0], visops.tin_shift(clips, shift))


def test_an_exported_program_converts():
    pool, args = visops.RoIPool(2), (torch.randn(2, 3, 6, 7), random_rois(4, 2, 6, 7).float())
    program = torch.export.export(pool.eval(), args, dynamic_shapes=(None, {0: DYNAMIC}))
    run = session_of(torch.onnx.export(program, verbose=False))
    assert_close(run(args[0], args[1][:3])[0], pool(args[0], args[1][:3]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_the_legacy_exporter_names_the_fix(tmp_path):
    with pytest.raises(RuntimeError, match=r"roi_align.*dynamo=True"):
        torch.onnx.export(visops.RoIAlign(2), (X, torch.zeros(1, 5)), tmp_path / "model.onnx", dynamo=False)


@pytest.mark.parametrize("opset", [17, 18])
def test_an_opset_without_deformable_convolution_is_refused(opset):
    with pytest.raises(Exception, match=f"DeformConv from opset 19 on, got opset_version={opset}"):
        torch.onnx.export(visops.DeformConv2dPack(1, 1, 3).eval(), (X,), opset_version=opset, verbose=False)
