from functools import partial
from math import nan

import pytest
import torch
from hypothesis import strategies as st
from torch import nn
from torch.utils._pytree import tree_map

import visops

from ..contract.cases import assert_all_close, assert_close, assert_same_bits_at_any_thread_count
from ..contract.families.masked_conv2d import CASES
from ..guards import Fences, far_apart
from ..tiers import full
from . import support
from .support import assert_values, ramp

OPERANDS = ("features", "weight", "bias")


def _dense(features, mask, weight, bias=None, **settings):
    return nn.functional.conv2d(features, weight, bias, **settings).where(mask[:, None] > 0, 0)


def _ones(device, *shape):
    return torch.ones(shape, device=device)


def _mask(device, *positions):
    """A 4x4 mask for each position, selecting it alone."""
    return torch.eye(16, device=device)[[4 * row + column for row, column in positions]].view(-1, 4, 4)


def _inputs(device, share, dtype=torch.float32):
    shapes = {"features": (3, 4, 6, 7), "weight": (5, 4, 3, 3), "bias": (5,)}
    operands = {name: torch.randn(shape).to(device, dtype) for name, shape in shapes.items()}
    return operands | {"mask": (torch.rand(3, 6, 7) < share).to(device)}


def test_each_image_has_its_own_mask(backend, device):
    mask = _mask(device, (1, 1), (2, 2))
    output = visops.masked_conv2d(ramp(device).repeat(2, 1, 1, 1), mask, _ones(device, 1, 1, 3, 3), padding=1)
    assert_close(output[:, 0], torch.stack([45 * mask[0], 90 * mask[1]]), tolerance=0)


def test_the_weight_gets_its_gradient(backend, device):
    weight = _ones(device, 1, 1, 3, 3).requires_grad_()
    visops.masked_conv2d(ramp(device), _mask(device, (1, 1)), weight, padding=1).sum().backward()
    assert_close(weight.grad, ramp()[:, :, :3, :3])


def test_the_module_honours_its_stride(backend, device):
    module = visops.MaskedConv2d(1, 1, 3, stride=2, padding=1, bias=False).to(device)
    nn.init.ones_(module.weight)
    assert_values(module(ramp(device), _ones(device, 1, 2, 2)), [10, 24, 51, 90])


def test_no_padding(backend, device):
    output = visops.masked_conv2d(ramp(device), _ones(device, 1, 2, 2), _ones(device, 1, 1, 3, 3))
    assert_values(output, [45, 54, 81, 90])


def test_a_kernel_that_is_not_square(backend, device):
    output = visops.masked_conv2d(ramp(device), _ones(device, 1, 4, 4), _ones(device, 1, 1, 1, 3), padding=(0, 1))
    assert output.shape == (1, 1, 4, 4)
    assert_values(output[0, 0, 0], [1, 3, 6, 5])


def test_an_input_sized_mask_is_anchored_at_the_top_left(backend, device):
    convolve = partial(visops.masked_conv2d, ramp(device), weight=_ones(device, 1, 1, 3, 3))
    assert_values(convolve(_mask(device, (1, 0))), [0, 0, 81, 0])
    assert_close(
        convolve(_mask(device, (2, 2)), padding=2)[0], 45 * nn.functional.pad(_mask("cpu", (2, 2)), (0, 2, 0, 2))
    )
    with pytest.raises(ValueError, match=r"masked_conv2d: mask must select inside the 2x2 output, got \(0, 2\)"):
        convolve(_mask(device, (0, 2)))


@pytest.mark.parametrize("values", [[0.5, 0, -1, nan], [7, 0, -1, -128], [True, False, False, False]], ids=str)
def test_a_mask_selects_above_zero_and_does_not_multiply(values, backend, device):
    mask = torch.tensor(values, device=device).view(1, 2, 2)
    output = visops.masked_conv2d(ramp(device), mask, _ones(device, 1, 1, 3, 3), _ones(device, 1))
    assert_values(output, [46, 0, 0, 0])


@pytest.mark.parametrize("batch", [3, 0])
def test_an_empty_selection_gives_zeros_everywhere(batch, backend, device):
    inputs = _inputs(device, share=0)
    inputs |= {"features": inputs["features"][:batch], "mask": inputs["mask"][:batch]}
    results = support.gradients(partial(visops.masked_conv2d, padding=1), inputs, OPERANDS)
    assert results["output 0"].shape == (batch, 5, 6, 7)
    assert not any(result.any() for result in results.values())


@pytest.mark.parametrize("share", [0.2, 1])
def test_nan_that_only_unselected_positions_see_does_not_matter(share, backend, device):
    call, inputs = partial(visops.masked_conv2d, padding=1), _inputs(device, share)
    inputs["mask"][0, :2, :2] = False
    want = support.gradients(call, inputs, OPERANDS)
    inputs["features"][0, :, 0, 0] = nan
    got = support.gradients(call, inputs, OPERANDS, restride=lambda grad: grad.where(inputs["mask"][:, None], nan))
    assert_all_close(got, want)


def test_nan_under_a_selected_position_reaches_it(backend, device):
    features = ramp(device)
    features[0, 0, 0, 0] = nan
    output = visops.masked_conv2d(features, _ones(device, 1, 2, 2), _ones(device, 1, 1, 3, 3))
    assert_values(output, [nan, 54, 81, 90])


@pytest.mark.parametrize("operand", OPERANDS)
def test_each_gradient_alone(operand, backend, device):
    inputs = _inputs(device, 0.3, torch.float64)
    calls = partial(visops.masked_conv2d, padding=1), partial(_dense, padding=1)
    assert_all_close(*(support.gradients(call, inputs, (operand,)) for call in calls))


@pytest.mark.parametrize("dim", range(4))
def test_offsets_past_two_to_the_31(dim, backend, device):
    call, inputs = partial(visops.masked_conv2d, padding=1), _inputs(device, 0.3, torch.bfloat16)
    far = inputs | {"features": far_apart(inputs["features"], dim)}
    got = support.gradients(call, far, OPERANDS, restride=lambda grad: far_apart(grad, dim))
    assert_all_close(got, support.gradients(call, inputs, OPERANDS))


@full
def test_equals_a_dense_convolution_under_the_mask(backend, device, guards):
    def test(draw, small):
        def pair(*choices):
            return draw(st.tuples(*[st.sampled_from(choices)] * 2))

        groups = draw(st.sampled_from([1, 1, 2, 3]))
        in_width, out_width = pair(*([1, 3, 17, 33] if small else [1, 3, 4, 16, 17, 33, 64, 80, 130]))
        kernel = pair(1, 2, 3) if small else pair(1, 2, 3, 3, 5)
        settings = {"padding": pair(0, 1, 3), "stride": pair(1, 1, 2, 3), "dilation": pair(1, 1, 2), "groups": groups}
        size = pair(5, 7) if small else pair(9, 20, 200) if in_width * out_width <= 16 else pair(9, 17, 30)
        dtype, batch = draw(st.sampled_from([torch.float32, torch.float64])), draw(st.integers(1, 2))
        layout = draw(st.sampled_from([torch.contiguous_format, torch.channels_last]))
        inputs = {
            "features": torch.randn(batch, groups * in_width, *size, dtype=dtype).contiguous(memory_format=layout),
            "weight": torch.randn(groups * out_width, in_width, *kernel, dtype=dtype),
        }
        output_size = nn.functional.conv2d(*(tensor.to("meta") for tensor in inputs.values()), **settings).shape[2:]
        if draw(st.booleans(), label="bias"):
            inputs["bias"] = torch.randn(groups * out_width, dtype=dtype)
        operands, share = tuple(inputs), draw(st.sampled_from([0.02, 0.2, 0.6, 0.95, 1]))
        inputs["mask"] = torch.rand(draw(st.sampled_from([1, batch])), *output_size) < share

        guarded = tree_map(lambda tensor: guards.around(tensor.to(device)), inputs)
        got = support.gradients(partial(visops.masked_conv2d, **settings), guarded, operands)
        guards.verify()
        wide = tree_map(lambda tensor: tensor.double().contiguous(), inputs)
        assert_all_close(got, support.gradients(partial(_dense, **settings), wide, operands))

    support.for_drawn_inputs(backend, test)


@pytest.mark.parametrize("share", [0.1, 0.6, 1])
def test_many_positions_give_the_same_bits_at_any_thread_count(share):
    shapes = {"features": (2, 40, 30, 40), "weight": (70, 40, 3, 3), "bias": (70,)}
    inputs = {name: torch.randn(shape) for name, shape in shapes.items()} | {"mask": torch.rand(2, 30, 40) < share}
    assert_same_bits_at_any_thread_count(
        lambda: support.gradients(partial(visops.masked_conv2d, padding=1), inputs, OPERANDS)
    )


@pytest.mark.parametrize(
    "settings",
    [{"padding": 1, "groups": 2}, {"padding": "same", "dilation": 2}, {"padding": 1, "padding_mode": "reflect"}],
    ids=str,
)
def test_the_module_is_a_conv2d(settings, backend, device):
    dense, masked = (kind(4, 6, 3, **settings).to(device).double() for kind in (nn.Conv2d, visops.MaskedConv2d))
    masked.load_state_dict(dense.state_dict())
    input, mask = torch.randn(2, 4, 5, 6).double().to(device), (torch.rand(2, 5, 6) < 0.5).to(device)
    assert repr(masked) == f"Masked{dense!r}"
    assert_close(masked(input), dense(input))
    assert_close(masked(input, mask), dense(input) * mask[:, None])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"mask": torch.ones(2, 3, 3)}, ValueError, r"mask must have shape \(2 or 1, 2, 2\), got \(2, 3, 3\)"),
        ({"mask": torch.ones(3, 2, 2)}, ValueError, r"mask must have shape \(2 or 1, 2, 2\), got \(3, 2, 2\)"),
        ({"mask": torch.ones(2, 4, 4), "stride": 2}, ValueError, r"\(2 or 1, 1, 1\), got \(2, 4, 4\)"),
        ({"mask": torch.ones(2, 2)}, ValueError, r"mask must have shape .* got \(2, 2\)"),
        ({"mask": None}, TypeError, "mask must be a tensor, got NoneType"),
        ({"mask": torch.ones(2, 2, 2, dtype=torch.complex64)}, TypeError, "mask must be real"),
        ({"weight": torch.ones(6, 3, 3, 3)}, ValueError, r"weight must have shape .* got \(6, 3, 3, 3\)"),
        ({"weight": torch.ones(6, 4, 3, 3).double()}, TypeError, "dtype of features, .* got torch.float64"),
        ({"weight": torch.ones(6, 4, 5, 5)}, ValueError, "kernel must fit in the padded map"),
        ({"bias": torch.ones(5)}, ValueError, r"bias must have shape \(6\), got \(5,\)"),
        ({"groups": 4}, ValueError, "multiples of groups, got 4 and 6 with 4 groups"),
        ({"groups": 0}, ValueError, "with 0 groups"),
        ({"stride": 0}, ValueError, r"stride must be at least 1, got \(0, 0\)"),
        ({"padding": (0, -1)}, ValueError, r"padding must be at least 0, got \(0, -1\)"),
        ({"padding": 2**31}, ValueError, r"padding must be at most 16384, got \(2147483648, 2147483648\)"),
        ({"groups": 2**63}, ValueError, "groups must .* got 9223372036854775808"),
        ({"padding": "same"}, TypeError, "padding must be an integer, got 'same'"),
    ],
)
def test_bad_arguments(change, error, message):
    arguments = {"features": torch.ones(2, 4, 4, 4), "mask": torch.ones(2, 2, 2), "weight": torch.ones(6, 4, 3, 3)}
    with pytest.raises(error, match=f"^masked_conv2d: .*{message}"):
        visops.masked_conv2d(**arguments | change)


@pytest.mark.parametrize("dense", [False, True], ids=["own_kernels", "dense"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_either_choice_on_the_cpu_gives_the_result(case, dtype, dense, guards, monkeypatch):
    monkeypatch.setattr("visops._ops.masked_conv2d.cpu._dense_is_faster", lambda *settings: dense)
    inputs = case.inputs(dtype)
    with visops.backend("reference"):
        want = case.run(inputs)
    with visops.backend("numba"):
        assert_all_close(case.run(inputs), want)


@pytest.mark.parametrize("spreading", [False, True], ids=["pytorchs", "like_amx"])
def test_a_dense_convolution_may_not_spread_nan(spreading, monkeypatch):
    """With AMX, PyTorch's pads the channels with their neighbours in memory, and multiplies those by zero."""
    monkeypatch.setattr("visops._ops.masked_conv2d.cpu._dense_is_faster", lambda *settings: True)
    if spreading:
        dense = torch.conv2d
        monkeypatch.setattr(torch, "conv2d", lambda x, *args: dense(x + 0 * x.roll(-1, 3), *args))
    features, mask = torch.ones(1, 3, 8, 8, dtype=torch.bfloat16), (torch.arange(8) < 6).expand(1, 8, 8)
    features[..., 7] = nan
    output = visops.masked_conv2d(features, mask, features.new_ones(8, 3, 3, 3), padding=1)
    assert output[0, :, 3, 5].tolist() == [27] * 8 and output.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("channels", "filters", "groups"), [(64, 1, 1), (83, 3, 1), (32, 7, 1), (160, 4, 2)])
def test_few_filters_on_many_channels(channels, filters, groups, dtype, guards):
    features, weight = torch.randn(2, channels, 7, 9, dtype=dtype), torch.randn(filters, channels // groups, 3, 3)
    weight, bias, mask = weight.to(dtype), torch.randn(filters, dtype=dtype), torch.rand(2, 7, 9) < 0.2
    got = assert_same_bits_at_any_thread_count(
        lambda: visops.masked_conv2d(features, mask, weight, bias, padding=1, groups=groups)
    )
    assert_close(got, torch.conv2d(features, weight, bias, padding=1, groups=groups) * mask[:, None])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("size", "kernel", "settings"),
    [
        ((9, 11), (3, 3), {"padding": 1}),
        ((9, 11), (5, 4), {"padding": (2, 6), "stride": (1, 2), "dilation": (2, 1)}),
        ((9, 11), (1, 1), {}),
        ((1, 2), (3, 3), {"padding": 1}),
        ((7, 1), (3, 1), {"padding": (1, 0)}),
    ],
    ids=str,
)
def test_few_filters_read_no_neighbour_of_a_window(size, kernel, settings, dtype, monkeypatch):
    """Their strips are wider than the kernel, and run on into the next row."""
    features, weight = torch.randn(2, 21, *size).to(dtype), torch.randn(6, 21, *kernel).to(dtype)
    features[1, 4, -1, 0] = nan
    mask = torch.rand(2, *torch.conv2d(features, weight, **settings).shape[2:]) < 0.8
    with visops.backend("reference"):
        want = visops.masked_conv2d(features, mask, weight, **settings)
    monkeypatch.setattr("visops._ops.masked_conv2d.cpu.convolve", None)
    for at_end in (False, True):
        assert_close(visops.masked_conv2d(Fences(at_end).around(features), mask, weight, **settings), want)
