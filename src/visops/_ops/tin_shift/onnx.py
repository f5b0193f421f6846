import torch
from torch import Tensor

from .reference import split


def tin_shift(input: Tensor, shift: Tensor, reverse: bool) -> Tensor:
    frames = input.shape[1]
    steps = shift.float().clamp(-frames, frames).long()
    return _shifted(input, -steps if reverse else steps).flatten(2, 3)


def tin_shift_blend(input: Tensor, shift: Tensor) -> Tensor:
    steps, fraction = split(shift, input)
    # Clip may drop a NaN.
    fraction = fraction.where(~shift.isnan()[:, None, :, None, None], torch.nan)
    near, far = _shifted(input, steps), _shifted(input, (steps + 1).where(fraction[:, 0, :, 0, 0] != 0, input.shape[1]))
    return ((1 - fraction) * near + fraction * far).flatten(2, 3).to(input.dtype)


def _shifted(input: Tensor, steps: Tensor) -> Tensor:
    """The shifted clips as ``(N, T, G, C / G, HW)``, by one Gather of whole groups from a table that ends in zeros."""
    clips, frames, channels, pixels = input.shape
    groups = steps.shape[1]
    table = input.reshape(clips * frames * groups, channels // groups, pixels)
    table = torch.cat([table, table.new_zeros((1, *table.shape[1:]))])
    sources = torch.arange(frames, device=input.device)[:, None] - steps[:, None]
    places = torch.arange(clips * frames * groups, device=input.device).view(clips, frames, groups)
    return table[(places - steps[:, None] * groups).where((sources >= 0) & (sources < frames), -1)]
