import torch
from torch import Tensor

from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype, sum_dtype

_AXES = {"input": 0, "shift": 0, "output": 0}, {"input": 3, "output": 3}


@definition(*_AXES)
def tin_shift(input: Tensor, shift: Tensor, reverse: bool) -> Tensor:
    frames = input.shape[1]
    # Any shift that float32 rounds lies far beyond the clip, and unsigned ones survive the conversion.
    steps = shift.float().clamp(-frames, frames).long()
    return _shifted(input, -steps if reverse else steps).flatten(2, 3)


@definition(*_AXES, growth=lambda call: 8)
def tin_shift_blend(input: Tensor, shift: Tensor) -> Tensor:
    input, frames = input.contiguous(), input.shape[1]
    bounded = shift.to(geometry_dtype(input, shift)).where(~shift.isnan(), 0).clamp(-frames - 1, frames)
    steps = bounded.floor().long()
    fraction = (bounded - steps).to(sum_dtype(input.dtype)).where(~shift.isnan(), torch.nan)[:, None, :, None, None]
    near, far = _shifted(input, steps), _shifted(input, steps + 1)
    # A frame without weight must not make the result NaN, and yet it decides the slope.
    return ((1 - fraction) * near + (fraction * far).where((fraction != 0) | (far.abs() < torch.inf), 0)).flatten(2, 3)


def _shifted(input: Tensor, steps: Tensor) -> Tensor:
    """The shifted clips as ``(N, T, G, C / G, HW)``, gathered a whole group at a time."""
    clips, frames, channels, pixels = input.shape
    groups = steps.shape[1]
    sources = torch.arange(frames, device=input.device)[:, None] - steps[:, None]
    exists = (sources >= 0) & (sources < frames)
    places = torch.arange(clips * frames * groups, device=input.device).view(clips, frames, groups)
    table = input.reshape(clips * frames * groups, channels // groups, pixels)
    return table[(places - steps[:, None] * groups).where(exists, 0)].where(exists[..., None, None], 0)
