import torch
from torch import Tensor

from ..._runtime.memory import sum_dtype


def tin_shift(output: Tensor, input: Tensor, shift: Tensor, reverse: bool) -> None:
    frames = input.shape[1]
    # Any shift that float32 rounds lies far beyond the clip, and unsigned ones survive the conversion.
    steps = shift.float().clamp(-frames, frames).long()
    output.copy_(_shifted(input, -steps if reverse else steps).flatten(2, 3))


def tin_shift_blend(output: Tensor, input: Tensor, shift: Tensor) -> None:
    steps, fraction = split(shift, input)
    near, far = _shifted(input, steps), _shifted(input, steps + 1)
    output.copy_(((1 - fraction) * near + (fraction * far).where(fraction != 0, 0)).flatten(2, 3))


def tin_shift_blend_backward_shift(grad_shift: Tensor, grad_output: Tensor, input: Tensor, shift: Tensor) -> None:
    steps, _ = split(shift, input)
    slope = _shifted(input, steps + 1).to(sum_dtype(input.dtype)) - _shifted(input, steps)
    grad_shift.copy_((slope * grad_output.unflatten(2, slope.shape[2:4])).sum(dim=(1, 3, 4)).where(~shift.isnan(), 0))


def _shifted(input: Tensor, steps: Tensor) -> Tensor:
    """The shifted clips as ``(N, T, G, C / G, HW)``."""
    frames, groups = input.shape[1], steps.shape[1]
    grouped = input.unflatten(2, (groups, input.shape[2] // groups))
    sources = (torch.arange(frames, device=input.device)[:, None] - steps[:, None, :])[..., None, None]
    exists = (sources >= 0) & (sources < frames)
    return grouped.gather(1, sources.where(exists, 0).expand(grouped.shape)).where(exists, 0)


def split(shift: Tensor, input: Tensor) -> tuple[Tensor, Tensor]:
    frames = input.shape[1]
    shift = shift.to(sum_dtype(shift.dtype)).clamp(-frames - 1, frames)
    fraction = (shift - shift.floor()).to(sum_dtype(input.dtype))
    return shift.nan_to_num().floor().long(), fraction[:, None, :, None, None]
