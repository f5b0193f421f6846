from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, is_channels_last

_CLIP_FOLDS = [{"input": 0, "shift": 0, "output": 0}]


@operator(saves=["shift"], constants=["shift"], linear_in=["input"], autocast=["input"], folds=_CLIP_FOLDS)
def tin_shift(input: Tensor, shift: Tensor, reverse: bool) -> TensorSpec:
    """`reverse` shifts the other way. Negating `shift` instead would wrap an unsigned or a lowest value."""
    if shift.is_floating_point() or shift.is_complex() or shift.dtype == torch.bool:
        raise TypeError(f"tin_shift: shift must hold integers, got {shift.dtype}")
    return _shifted_spec(input, shift)


@operator(autocast=["input"], folds=_CLIP_FOLDS)
def tin_shift_blend(input: Tensor, shift: Tensor) -> TensorSpec:
    """A frame whose weight is zero is not read."""
    check_float("tin_shift", "shift", shift)
    return _shifted_spec(input, shift)


# The slope is constant between whole numbers, and that of a NaN shift is 0.
tin_shift_blend_backward_shift = gradient_operator(
    tin_shift_blend,
    "shift",
    name="tin_shift_blend_backward_shift",
    constants=["shift"],
    linear_in=["grad_output", "input"],
)


def _shifted_spec(input: Tensor, shift: Tensor) -> TensorSpec:
    if input.dim() != 4:
        raise ValueError(f"tin_shift: input must have shape (N, T, C, HW) or (N, T, C, H, W), got {tuple(input.shape)}")
    check_float("tin_shift", "input", input)
    check_shape("tin_shift", "shift", shift, input.shape[0], "G")
    channels, groups = input.shape[2], shift.shape[1]
    if groups == 0 or channels == 0 or channels % groups != 0:
        raise ValueError(f"tin_shift: the channels must be a positive multiple of {groups} groups, got {channels}")
    _, frame_stride, channel_stride, pixel_stride = input.stride()
    if 0 < channel_stride < pixel_stride and channel_stride <= frame_stride:
        # Clips made from a channels-last batch of frames.
        return TensorSpec(input.shape, input.dtype, order=(0, 1, 3, 2))
    return TensorSpec(input.shape, input.dtype, is_channels_last(input))


def _slope(clips: Tensor, shift: Tensor, reverse: bool) -> Tensor:
    """The derivative of the blend in its shift, or that map's transpose."""
    frames = clips.shape[1]
    whole = shift.detach().nan_to_num(frames).floor().clamp(-frames - 1, frames).long()
    return tin_shift(clips, whole + 1, reverse) - tin_shift(clips, whole, reverse)


def _per_channel(by_group: Tensor, clips: Tensor) -> Tensor:
    return by_group.repeat_interleave(clips.shape[2] // by_group.shape[1], dim=1)[:, None, :, None].to(clips.dtype)


@tin_shift.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"input": tin_shift(grad, call.shift, not call.reverse)}


@tin_shift_blend.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients = {}
    if "input" in call.needs:
        gradients["input"] = tin_shift_blend(grad, -call.shift)
    if "shift" in call.needs:
        gradients["shift"] = tin_shift_blend_backward_shift(grad, call.input, call.shift)
    return gradients


@tin_shift_blend.derivatives.tangent("input", "shift")
def _(call: Call, input: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
    terms = [] if input is None else [tin_shift_blend(input, call.shift)]
    if shift is not None:
        terms.append(_slope(call.input, call.shift, False) * _per_channel(shift, call.input))
    return sum(terms[1:], terms[0])


@tin_shift_blend_backward_shift.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    weights = _per_channel(grad, call.input)
    return {
        "grad_output": _slope(call.input, call.shift, False) * weights,
        "input": _slope(call.grad_output, call.shift, True) * weights,
    }
