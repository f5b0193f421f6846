from functools import partial
from math import inf, nan

import pytest
import torch
from hypothesis import strategies as st
from torch import nn
from torch.utils._pytree import tree_map
from torch.utils.flop_counter import FlopCounterMode

import visops

from ..contract.cases import (
    assert_all_close,
    assert_close,
    assert_same_bits_at_any_thread_count,
    deterministic_algorithms,
)
from ..guards import far_apart
from ..tiers import full, quick_on
from . import support
from .support import assert_values, gradients, ramp

OPERANDS = ("input", "offset", "mask", "weight", "bias")


def _operands(device="cpu", batch=2, channels=4, size=(5, 6), outputs=3, kernel=(1, 2), out_size=None, **groups):
    """Offsets in odd sixteenths are exact in every dtype and avoid whole pixels, where their gradient jumps."""
    out_size = out_size or (size[0] - kernel[0] + 1, size[1] - kernel[1] + 1)
    planes = groups.get("deform_groups", 1) * kernel[0] * kernel[1]
    operands = {
        "input": torch.randn(batch, channels, *size),
        "offset": ((torch.randn(batch, 2 * planes, *out_size) * 12).floor() * 2 + 1) / 16,
        "mask": torch.rand(batch, planes, *out_size),
        "weight": torch.randn(outputs, channels // groups.get("groups", 1), *kernel) / 4,
        "bias": torch.randn(outputs),
    }
    return {name: tensor.to(device) for name, tensor in operands.items()}


def _results(operands, **settings):
    return gradients(partial(visops.modulated_deform_conv2d, **settings), operands, OPERANDS)


def _sample(feature_map, y, x):
    """The map at one point, the gradient of that for the point, and for the map."""
    feature_map = feature_map.clone().requires_grad_()
    offset = feature_map.new_tensor([y, x]).view(1, 2, 1, 1).requires_grad_()
    output = visops.deform_conv2d(feature_map, offset, feature_map.new_ones(1, 1, 1, 1), stride=4)
    return output, *torch.autograd.grad(output, (offset, feature_map))


@pytest.mark.parametrize(
    ("point", "value", "slopes"),
    [
        ((1.5, 0.25), 6.25, [4, 1]),
        ((1, 2), 6, [4, 1]),
        ((3, 3), 15, [-15, -15]),
        ((3.5, 1), 6.5, [-13, 0.5]),
        ((-0.75, 2), 0.5, [2, 0.25]),
        ((-1, 2), 0, [0, 0]),
        ((2, 4), 0, [0, 0]),
    ],
    ids=str,
)
def test_worked_samples(point, value, slopes, backend, device):
    output, grad_offset, _ = _sample(ramp(device), *point)
    assert_values(output, [value])
    assert_values(grad_offset, slopes)


@pytest.mark.parametrize("point", [(nan, 1), (1, inf), (-inf, nan), (3e9, 1), (1, -1e30)], ids=str)
def test_a_wild_offset_is_outside_the_map(point, backend, device):
    for result in _sample(ramp(device) * nan, *point):
        assert not result.any()


def test_a_corner_outside_the_map_is_not_read_from_the_next_row(backend, device):
    feature_map = ramp(device)
    feature_map[..., 0] = nan
    output, grad_offset, _ = _sample(feature_map, 1.5, 3.5)
    assert_values(output, [4.5])
    assert_values(grad_offset, [2, -9])
    assert _sample(feature_map, 1.5, 0.5)[0].isnan()


def test_zero_offsets_give_an_ordinary_convolution(backend, device):
    settings = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
    input, weight = torch.randn(3, 4, 5, 6, device=device), torch.randn(6, 2, 3, 2, device=device)
    want = nn.functional.conv2d(input, weight, **settings)
    offset = input.new_zeros(3, 12, *want.shape[2:])
    assert_close(visops.deform_conv2d(input, offset, weight, im2col_step=2, **settings), want)


def test_agrees_with_torchvision(backend, device):
    ops = pytest.importorskip("torchvision.ops")
    settings = {"stride": (1, 2), "padding": (1, 0), "dilation": (2, 1)}
    operands = _operands(channels=12, outputs=4, kernel=(2, 1), out_size=(5, 3), groups=2, deform_groups=3)
    want = gradients(partial(ops.deform_conv2d, **settings), operands, OPERANDS)
    assert_all_close(_results(tree_map(lambda t: t.to(device), operands), groups=2, deform_groups=3, **settings), want)


@full
def test_kernels_agree_with_the_reference(kernels, device, guards):
    def test(draw, small):
        def pair(*choices):
            return draw(st.tuples(st.sampled_from(choices), st.sampled_from(choices)))

        groups, deform_groups = (1, 1) if draw(st.booleans()) else pair(1, 2) if small else pair(1, 2, 3, 4)
        widths = [width for width in support.CHANNELS if width * groups * deform_groups <= (70 if small else 200)]
        channels = groups * deform_groups * draw(st.sampled_from(widths))
        outputs = groups * draw(st.sampled_from(widths))
        kernel, stride, dilation, padding = pair(1, 2) if small else pair(1, 2, 3), pair(1, 2), pair(1, 2), pair(0, 2)
        spare = pair(0, 1, 5) if small else pair(0, 1, 5, 18)
        size = [
            max(1, d * (k - 1) + 1 - 2 * p + s) for d, k, p, s in zip(dilation, kernel, padding, spare, strict=True)
        ]
        settings = {"stride": stride, "padding": padding, "dilation": dilation}
        out_size = nn.functional.conv2d(torch.ones(1, *size), torch.ones(1, 1, *kernel), **settings).shape[1:]
        split = {"groups": groups, "deform_groups": deform_groups}
        operands = _operands("cpu", draw(st.integers(1, 3)), channels, size, outputs, kernel, out_size, **split)
        for name in OPERANDS[:4]:
            if draw(st.booleans()):
                operands[name] = operands[name].contiguous(memory_format=torch.channels_last)
        absent = dict.fromkeys(draw(st.sets(st.sampled_from(["mask", "bias"]))))
        operands = {name: tensor for name, tensor in operands.items() if name not in absent}
        call = partial(visops.modulated_deform_conv2d, **absent, **settings, **split)
        support.assert_matches_reference(call, operands, tuple(operands), device, guards)

    support.for_drawn_inputs(kernels, test)


@pytest.mark.parametrize(
    ("sizes", "groups"),
    [
        ({"size": (17, 33), "kernel": (1, 1)}, {}),
        ({"channels": 40, "outputs": 70, "size": (3, 3)}, {}),
        ({"channels": 6, "outputs": 4, "size": (4, 1), "kernel": (1, 1)}, {"groups": 2, "deform_groups": 3}),
    ],
    ids=["many_positions", "many_channels", "groups_on_one_column"],
)
def test_deterministic_algorithms_repeat_the_gradients(sizes, groups, kernels, device):
    operands = _operands(**sizes, **groups)
    with visops.backend("reference"):
        want = _results(operands, **groups)
    operands = tree_map(lambda tensor: tensor.to(device), operands)
    with deterministic_algorithms():
        # The interpreter runs one program at a time, so repeating it would show nothing.
        first, *repeats = (_results(operands, **groups) for _ in range(5 if device == "cuda" else 1))
    assert_all_close(first, want)
    for repeat in repeats:
        assert_all_close(repeat, first, tolerance=0)


def test_a_larger_layer_gives_the_same_bits_at_any_thread_count(guards):
    operands = _operands(channels=70, outputs=140, size=(21, 30), kernel=(3, 3))
    got = assert_same_bits_at_any_thread_count(lambda: _results(operands))
    with visops.backend("reference"):
        assert_all_close(got, _results(operands))


@pytest.mark.parametrize("kernels", ["triton"], indirect=True)
@pytest.mark.parametrize("in_order", [False, True], ids=["atomic", "deterministic"])
@quick_on("dtype", [torch.float32, torch.bfloat16])
def test_chunks_of_columns_may_end_inside_an_image(dtype, in_order, kernels, device, guards, monkeypatch):
    monkeypatch.setattr("visops._ops.deform_conv2d.gpu._CHUNK", 500)
    groups = {"groups": 3, "deform_groups": 2}
    operands = tree_map(lambda t: t.to(dtype), _operands(device, 3, 6, (4, 6), 9, (2, 2), **groups))
    with deterministic_algorithms(in_order):
        got = _results(tree_map(guards.around, operands), **groups)
    with visops.backend("reference"):
        assert_all_close(got, _results(operands, **groups))


def test_an_empty_batch_gives_zero_gradients(backend, device):
    results = _results(_operands(device, batch=0))
    assert results["output 0"].shape == (0, 3, 5, 5)
    assert_close(results["grad weight 0"], torch.zeros(3, 4, 1, 2))
    assert_close(results["grad bias 0"], torch.zeros(3))


def test_offsets_past_two_to_the_31(kernels, device):
    operands = _operands(device)
    operands["input"] = operands["input"].contiguous(memory_format=torch.channels_last)
    spread = {name: far_apart(operands[name], 0) for name in ("input", "offset")}
    assert_all_close(_results(operands | spread), _results(operands))


def test_offsets_are_never_narrowed(backend, device):
    stripes = (torch.arange(600, device=device) % 2).to(torch.bfloat16).view(1, 1, 1, 600)
    offset = torch.tensor([0, 514.25], device=device).view(1, 2, 1, 1)
    one = stripes.new_ones(1, 1, 1, 1)
    assert_values(visops.modulated_deform_conv2d(stripes, offset, one, one, stride=600), [0.25])


@pytest.mark.parametrize("name", ["DeformConv2dPack", "ModulatedDeformConv2dPack"])
def test_a_pack_starts_as_an_ordinary_convolution(name):
    module, x = getattr(visops, name)(4, 6, 3, stride=2, padding=1, deform_groups=2), torch.randn(2, 4, 2, 7)
    factor = 0.5 if name.startswith("Modulated") else 1
    assert_close(module(x), factor * nn.functional.conv2d(x, module.weight, stride=2, padding=1))


@pytest.mark.parametrize(
    "name", ["DeformConv2d", "ModulatedDeformConv2d", "DeformConv2dPack", "ModulatedDeformConv2dPack"]
)
def test_modules_match_mmcvs(name):
    modules = []
    for library in (visops, pytest.importorskip("mmcv.ops")):
        torch.manual_seed(0)
        modules.append(getattr(library, name)(4, 6, (3, 2), (1, 2), 1, groups=2, deform_groups=2))
        if name == "ModulatedDeformConv2dPack":
            # mmcv's draws its weight twice.
            torch.manual_seed(0)
            modules[-1].init_weights()
    ours, theirs = modules
    assert repr(ours) == repr(theirs)
    assert all(getattr(ours, key) == value for key, value in vars(theirs).items() if not key.startswith("_"))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())

    ours.load_state_dict({key: torch.randn_like(value) / 4 for key, value in theirs.state_dict().items()})
    theirs.load_state_dict(ours.state_dict())
    operands = _operands(kernel=(3, 2), out_size=(5, 4), deform_groups=2)
    arguments = [operands[key] for key in OPERANDS[: 1 if "Pack" in name else 3 if "Modulated" in name else 2]]
    assert_close(ours(*arguments), theirs(*arguments))


def test_a_pack_finds_its_predictor_in_an_early_checkpoint():
    state = {"conv.weight": torch.ones(1, 1, 1, 1), "conv_offset.weight": torch.ones(2, 1, 1, 1)}
    state["conv_offset.bias"] = torch.ones(2)
    visops.DeformConv2dPack(1, 1, 1)._load_from_state_dict(state, "conv.", {}, True, [], [], [])
    assert state.keys() == {"conv.weight", "conv.conv_offset.weight", "conv.conv_offset.bias"}


def test_flops_are_an_ordinary_convolutions():
    with FlopCounterMode(display=False) as counter, visops.backend("reference"):
        _results(_operands())
    assert counter.get_total_flops() == 3 * 2 * (3 * 4 * 2) * (2 * 5 * 5)


def test_a_gradient_penalty_reaches_the_offsets():
    operands = tree_map(lambda tensor: tensor.double().requires_grad_(), _operands())

    def penalty(offset):
        output = visops.modulated_deform_conv2d(**operands | {"offset": offset})
        grads = torch.autograd.grad(
            output.square().sum(), [operands[n] for n in OPERANDS if n != "offset"], create_graph=True
        )
        return sum(grad.square().sum() for grad in grads)

    with visops.backend("reference"):
        assert torch.autograd.gradcheck(penalty, [operands["offset"]], fast_mode=True)


def test_forward_over_reverse_in_all_linear_operands():
    operands = tree_map(lambda tensor: tensor.double().requires_grad_(), _operands())
    offset = operands.pop("offset").detach()

    def call(input, mask, weight, bias):
        return visops.modulated_deform_conv2d(input, offset, mask, weight, bias)

    with visops.backend("reference"):
        assert torch.autograd.gradgradcheck(call, list(operands.values()), check_fwd_over_rev=True, fast_mode=True)


def test_missing_derivatives_of_the_offsets_raise():
    operands = _operands()
    offset = operands.pop("offset").requires_grad_()

    def call(offset):
        return visops.modulated_deform_conv2d(offset=offset, **operands).sum()

    with visops.backend("reference"):
        with pytest.raises(NotImplementedError, match="forward-mode derivative with respect to offset"):
            torch.func.jvp(call, (offset,), (offset,))
        with pytest.raises(NotImplementedError, match="gradient of offset cannot be differentiated"):
            torch.autograd.grad(call(offset), offset, create_graph=True)[0].sum().backward()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"offset": torch.ones(2, 4, 5, 6)}, ValueError, r"offset must have shape \(2, 4, 5, 5\), got \(2, 4, 5, 6\)"),
        ({"mask": torch.ones(1, 2, 5, 5)}, ValueError, r"mask must have shape \(2, 2, 5, 5\), got \(1, 2, 5, 5\)"),
        ({"mask": torch.ones(2, 2, 5, 5).bool()}, TypeError, "mask must be float32.*got torch.bool"),
        ({"offset": None}, TypeError, "offset must be a tensor, got NoneType"),
        ({"input": torch.ones(4, 5, 6)}, ValueError, r"input must have shape \(N, C, H, W\)"),
        ({"weight": torch.ones(3, 4, 1, 2).double()}, TypeError, "weight must have the dtype of input"),
        ({"weight": torch.ones(3, 4, 6, 2)}, ValueError, "kernel must fit"),
        ({"bias": torch.ones(4)}, ValueError, r"bias must have shape \(3\)"),
        ({"deform_groups": 3}, ValueError, "got 4 with 3 deform_groups"),
        ({"deform_groups": 0}, ValueError, "got 4 with 0 deform_groups"),
        ({"groups": 2}, ValueError, "multiples of groups"),
        ({"stride": 0}, ValueError, "stride must be at least 1"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=f"deform_conv2d: .*{message}"):
        visops.modulated_deform_conv2d(**_operands() | changes)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: visops.DeformConv2d(4, 4, 3, bias=True), "bias must be False.*got True"),
        (lambda: visops.deform_conv2d(ramp(), ramp(), ramp(), bias=torch.ones(2)), "bias must be False.*got a tensor"),
        (lambda: visops.ModulatedDeformConv2d(4, 3, 3, groups=2), "multiples of groups"),
        (lambda: visops.DeformConv2dPack(4, 4, 3, deform_groups=3), "got 4 with 3 deform_groups"),
        (lambda: visops.DeformConv2d(4, 4, (3, 0)), r"kernel_size must be at least 1, got \(3, 0\)"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(ValueError, match=message):
        build()
