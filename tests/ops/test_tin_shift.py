from math import inf, nan

import pytest
import torch
from hypothesis import strategies as st

import visops

from ..contract.cases import DTYPES, assert_all_close, assert_close
from ..guards import far_apart
from ..tiers import full
from . import support
from .support import assert_values

INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.uint16, torch.uint32, torch.uint64]


def _shift_frames(shift, device, dtype=None, frames=(1.0, 2.0, 3.0)):
    """The shifted frames, and the gradients of the frames and the shift for an incoming [10, 20, 30]."""
    input = torch.tensor(frames, device=device).view(1, 3, 1, 1).requires_grad_()
    shift = torch.tensor([[shift]], dtype=dtype, device=device, requires_grad=isinstance(shift, float))
    output = visops.tin_shift(input, shift)
    output.backward(torch.tensor([10.0, 20, 30], device=device).view_as(output))
    return output, input.grad, shift.grad


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_gradient_is_the_adjoint_for_any_integer_dtype(dtype, backend, device):
    output, gradient, _ = _shift_frames(1, device, dtype)
    assert_values(output, [0, 1, 2])
    assert_values(gradient, [20, 30, 0])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_largest_shifts_do_not_wrap(dtype, backend, device):
    for shift in {torch.iinfo(dtype).min, torch.iinfo(dtype).max} - {0}:
        output, gradient, _ = _shift_frames(shift, device, dtype)
        assert not output.any() and not gradient.any()


@pytest.mark.parametrize(
    ("shift", "want", "want_gradient", "want_slope"),
    [
        (0.25, [0.75, 1.75, 2.75], [12.5, 22.5, 22.5], -60),
        (1.0, [0, 1, 2], [20, 30, 0], -50),
        (-2.5, [1.5, 0, 0], [0, 0, 5], 30),
        (-3.0, [0, 0, 0], [0, 0, 0], 30),
        (3.0, [0, 0, 0], [0, 0, 0], 0),
        (1e30, [0, 0, 0], [0, 0, 0], 0),
        (-inf, [0, 0, 0], [0, 0, 0], 0),
        (nan, [nan] * 3, [nan] * 3, 0),
    ],
)
def test_a_floating_shift_blends_two_frames(shift, want, want_gradient, want_slope, backend, device):
    for got, expected in zip(_shift_frames(shift, device), (want, want_gradient, [want_slope]), strict=True):
        assert_values(got, expected)


@pytest.mark.parametrize("shift", [1, 1.0])
def test_a_nan_frame_moves_without_spreading(shift, backend, device):
    assert_values(_shift_frames(shift, device, frames=(nan, 2, inf))[0], [0, nan, 2])


def test_a_floating_shift_equals_two_shifts_and_a_blend(backend, device):
    def composed(input, shift):
        whole, fraction = shift.floor().long(), (shift - shift.floor()).repeat_interleave(2, dim=1)[:, None, :, None]
        return torch.lerp(visops.tin_shift(input, whole), visops.tin_shift(input, whole + 1), fraction)

    inputs = {"input": torch.randn(2, 5, 8, 21).to(device), "shift": (torch.randn(2, 4) * 3).to(device)}
    assert_all_close(*(support.gradients(call, inputs, tuple(inputs)) for call in (visops.tin_shift, composed)))


def test_channels_last_frames_stay_channels_last(backend, device):
    frames = torch.randn(6, 4, 3, 5).to(device).contiguous(memory_format=torch.channels_last)
    clips, shift = frames.unflatten(0, (2, 3)), torch.tensor([[1, 0], [-1, 2]], device=device)
    output = visops.TINShift()(clips, shift)
    assert output.stride() == clips.stride()
    assert_close(output, visops.tin_shift(clips.contiguous(), shift), tolerance=0)


@pytest.mark.parametrize("shape", [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 4, 0)])
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32], ids=str)
def test_empty_clips(shape, dtype, backend, device):
    inputs = {"input": torch.zeros(shape, device=device), "shift": torch.ones(shape[0], 2, dtype=dtype, device=device)}
    results = support.gradients(visops.tin_shift, inputs, ("input", "shift")[: 1 + dtype.is_floating_point])
    assert results["output 0"].shape == shape
    assert not any(result.any() for result in results.values())


@pytest.mark.parametrize("dim", range(4))
@pytest.mark.parametrize("shift", [[[1, 0, -1]] * 3, [[0.5, 0.0, -1.25]] * 3], ids=["whole", "blend"])
def test_offsets_past_two_to_the_31(shift, dim, backend, device):
    input, shift = torch.randn(3, 3, 3, 5).to(device, torch.bfloat16), torch.tensor(shift, device=device)
    variables = ("input", "shift")[: 1 + shift.is_floating_point()]
    far = {"input": far_apart(input, dim), "shift": shift}
    assert_all_close(
        support.gradients(visops.tin_shift, far, variables, restride=lambda grad: far_apart(grad, dim)),
        support.gradients(visops.tin_shift, far | {"input": input}, variables),
    )


@full
@pytest.mark.parametrize("floating", [False, True], ids=["whole", "blend"])
def test_kernels_match_the_reference(floating, kernels, device, guards):
    def test(draw, small):
        clips, frames, groups = (draw(st.integers(1, most)) for most in ((2, 3, 3) if small else (3, 9, 5)))
        channels = groups * draw(st.sampled_from([1, 3, 17] if small else [1, 3, 16, 35]))
        pixels = draw(st.sampled_from([1, 7, 49] if small else [1, 7, 16, 49, 197, 1500]))
        order = draw(st.sampled_from([(0, 1, 2, 3), (0, 1, 3, 2), (0, 2, 3, 1), (1, 0, 2, 3)]))
        dtype = draw(st.sampled_from(DTYPES))
        input = torch.empty_permuted((clips, frames, channels, pixels), order, dtype=dtype).normal_()
        shift = (torch.randn(clips, groups, dtype=torch.float64) * frames * 2).round() / 4
        inputs = {
            "input": input,
            "shift": shift.to(torch.promote_types(dtype, torch.float32)) if floating else shift.int(),
        }
        variables, tolerance = (("input", "shift"), None) if floating else (("input",), 0)
        support.assert_matches_reference(visops.tin_shift, inputs, variables, device, guards, tolerance)

    support.for_drawn_inputs(kernels, test)


@pytest.mark.parametrize(
    ("input", "shift", "error", "message"),
    [
        (torch.zeros(2, 3, 4), torch.zeros(2, 2), ValueError, r"\(N, T, C, H, W\), got \(2, 3, 4\)"),
        (torch.zeros(2, 3, 4, 5), torch.zeros(1, 2), ValueError, r"shift must have shape \(2, G\), got \(1, 2\)"),
        (torch.zeros(2, 3, 4, 5), torch.zeros(2, 3), ValueError, "multiple of 3 groups, got 4"),
        (torch.zeros(2, 3, 4, 5), torch.zeros(2, 0), ValueError, "multiple of 0 groups, got 4"),
        (torch.zeros(2, 3, 4, 5), torch.zeros(2, 2).bool(), TypeError, "got torch.bool"),
        (torch.zeros(2, 3, 4, 5).long(), torch.zeros(2, 2), TypeError, "input must be .* got torch.int64"),
        (torch.zeros(1, 3, 4, 5), [[1, 2]], TypeError, "shift must be a tensor, got list"),
    ],
)
def test_bad_arguments(input, shift, error, message):
    with pytest.raises(error, match=f"^tin_shift: .*{message}"):
        visops.tin_shift(input, shift)


def test_the_module_has_mmcvs_repr():
    assert repr(visops.TINShift()) == "TINShift()"


def test_float64_clips_keep_their_precision_under_a_float32_shift(backend, device):
    clips, shift = torch.randn(1, 3, 2, 5, dtype=torch.float64, device=device), torch.tensor([[-0.01]], device=device)
    assert_close(visops.tin_shift(clips, shift), visops.tin_shift(clips, shift.double()))
