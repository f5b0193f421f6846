"""The three passes in plain PyTorch, a tap at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._runtime.memory import sum_dtype
from .window import Window


def blend(coarse: Tensor, weights: Tensor, window: Window) -> Tensor:
    coarse, weights = _by_group(coarse, window, 1), _by_group(weights, window, window.scale)
    total = coarse.new_zeros(())
    for tap, down, across in _taps(window):
        weight = weights[:, :, tap, None].where(_exists(coarse, down, across), 0)
        total = torch.addcmul(total, weight, _moved(coarse, down, across))
    return _as_map(total)


def spread(fine: Tensor, weights: Tensor, window: Window) -> Tensor:
    fine, weights = _by_group(fine, window, window.scale), _by_group(weights, window, window.scale)
    total = fine.new_zeros(())
    for tap, down, across in _taps(window):
        total = total + _moved((weights[:, :, tap, None] * fine).sum((4, 6), keepdim=True), -down, -across)
    return _as_map(total)


def match(coarse: Tensor, fine: Tensor, window: Window) -> Tensor:
    coarse, fine = _by_group(coarse, window, 1), _by_group(fine, window, window.scale)
    products = [
        (fine * _moved(coarse, down, across)).sum(2).where(_exists(coarse, down, across), 0)
        for _, down, across in _taps(window)
    ]
    return _as_map(torch.stack(products, 2))


def _taps(window: Window) -> Iterator[tuple[int, int, int]]:
    side, _, _, (down, across) = window
    for tap in range(side * side):
        yield tap, (tap // side - side // 2) * down, (tap % side - side // 2) * across


def _by_group(tensor: Tensor, window: Window, scale: int) -> Tensor:
    """A map as ``(N, groups, C / groups, H, scale, W, scale)``."""
    batch, channels, height, width = tensor.shape
    shape = batch, window.groups, channels // window.groups, height // scale, scale, width // scale, scale
    return tensor.to(sum_dtype(tensor.dtype)).reshape(shape)


def _as_map(tensor: Tensor) -> Tensor:
    return tensor.flatten(5, 6).flatten(3, 4).flatten(1, 2)


def _moved(tensor: Tensor, down: int, across: int) -> Tensor:
    """The pixels this far down and across from each one, or zeros."""
    rest = tensor[..., max(down, 0) : min(down, 0) or None, :, max(across, 0) : min(across, 0) or None, :]
    rows, columns = tensor.shape[-4] - rest.shape[-4], tensor.shape[-2] - rest.shape[-2]
    left, top = columns if across < 0 else 0, rows if down < 0 else 0
    return pad(rest, (0, 0, left, columns - left, 0, 0, top, rows - top))


def _exists(coarse: Tensor, down: int, across: int) -> Tensor:
    height, width = coarse.shape[3], coarse.shape[5]
    y, x = torch.arange(height, device=coarse.device) + down, torch.arange(width, device=coarse.device) + across
    return ((y >= 0) & (y < height))[:, None, None, None] & ((x >= 0) & (x < width))[:, None]
