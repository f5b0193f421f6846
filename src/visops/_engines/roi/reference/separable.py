"""``Wy @ map @ Wx^T`` with banded weights, and its transpose: average RoIAlign and Precise RoI Pooling.

The map becomes a table with a row for each pixel, and a bin the weighted sum of some rows. The table has a border of
zeros for the weights that are 0, so that a NaN reaches only the bins that weigh it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...._runtime.memory import CHUNK, sum_dtype
from .geometry import Axis, Band, ScaledBoxes, store
from .tiles import LARGE_CHUNK, Tile, tiles

# A further group of boxes takes a dozen calls, in which time a GPU gathers about this many elements.
_WORTH_A_GROUP = 1 << 26


class _Taps(NamedTuple):
    """A tile's bands with their zeros left out, and its boxes in the order of how many pixels they weigh."""

    place: tuple[Tensor, slice, slice, slice]
    y: Band  # (boxes, bin rows, 1, taps, 1), with rows of the table for pixels.
    x: Band  # (boxes, 1, bin columns, 1, taps)
    counts: np.ndarray  # (2, boxes): the most taps that a bin has, down and across.

    def chunks(self, per_bin: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some bins at a time: ``(bins, taps)`` rows of the table, their weights, and ``(bins, 1, C)`` of `per_bin`."""
        _, rows, columns, channels = per_bin.shape
        lengths = _group(self.counts, rows * columns, channels)
        counts = np.split(self.counts, np.cumsum(lengths[:-1], dtype=int), axis=1)
        groups = zip(counts, *(tensor.split(lengths) for tensor in (per_bin, *self.y, *self.x)), strict=True)
        for count, values, y_pixels, y_weights, x_pixels, x_weights in groups:
            height, width = count.max(axis=1).tolist()
            pixels = y_pixels.narrow(3, 1, height) + x_pixels.narrow(4, 1, width)
            weights = y_weights.narrow(3, 1, height) * x_weights.narrow(4, 1, width)
            taps = height * width
            flat = pixels.view(-1, taps), weights.view(-1, taps, 1), values.view(-1, 1, channels)
            yield from zip(*(tensor.split(max(1, LARGE_CHUNK // (taps * channels))) for tensor in flat), strict=True)


def pool(
    output: Tensor,
    features: Tensor,
    boxes: ScaledBoxes,
    y: Axis,
    x: Axis,
    band: Callable[[Axis], Band],
    sampling_ratio: int = 0,
    x_band: Callable[[Axis], Band] | None = None,
) -> None:
    """Set the valid boxes' rows of `output`. `band` weighs the columns too, unless `x_band` is given."""
    table, inside = _table(features)
    inside.copy_(features)
    for tile in tiles(boxes, y, x, features.shape[1], sampling_ratio, gathers_whole=False):
        if not tile.on_map:
            output[tile.place] = 0
            continue
        taps, planes = _taps(tile, band, x_band or band, table.dtype), table[:, tile.channels]
        pooled = table.new_empty((len(tile.rows), taps.y.pixels.shape[1], taps.x.pixels.shape[2], planes.shape[1]))
        for pixels, weights, sums in taps.chunks(pooled):
            torch.sum(planes[pixels].mul_(weights), dim=1, keepdim=True, out=sums)
        output[taps.place] = pooled.permute(0, 3, 1, 2).to(output.dtype)


def spread(
    grad_map: Tensor,
    grad_output: Tensor,
    boxes: ScaledBoxes,
    y: Axis,
    x: Axis,
    band: Callable[[Axis], Band],
    sampling_ratio: int = 0,
    accumulate: bool = False,
) -> None:
    """The transpose of `pool`: set `grad_map` to, or add to it, the sum over boxes of ``Wy^T @ grad @ Wx``."""
    table, inside = _table(grad_map)
    for tile in tiles(boxes, y, x, grad_map.shape[1], sampling_ratio, gathers_whole=False):
        if tile.on_map:
            taps, planes = _taps(tile, band, band, table.dtype), table[:, tile.channels]
            for pixels, weights, grads in taps.chunks(grad_output[taps.place].permute(0, 2, 3, 1).contiguous()):
                planes.index_add_(0, pixels.flatten(), (weights * grads).flatten(0, 1))
    store(grad_map, inside, accumulate)


def _table(feature_map: Tensor) -> tuple[Tensor, Tensor]:
    """Zeros for the pixels of a map with one more row and column, and their part that stands for the map itself."""
    batch, channels, height, width = feature_map.shape
    table = feature_map.new_zeros((batch, height + 1, width + 1, channels), dtype=sum_dtype(feature_map.dtype))
    return table.flatten(0, 2), table[:, :height, :width].permute(0, 3, 1, 2)


def _taps(tile: Tile, y_band: Callable[[Axis], Band], x_band: Callable[[Axis], Band], dtype: torch.dtype) -> _Taps:
    y, heights = _without_zeros(y_band(tile.y), tile.y.length, dtype)
    x, widths = _without_zeros(x_band(tile.x), tile.x.length, dtype)
    y = y._replace(pixels=(tile.images.view(-1, 1, 1) * (tile.y.length + 1) + y.pixels) * (tile.x.length + 1))
    counts = torch.stack([heights, widths]).clamp(min=1)
    order = counts.prod(dim=0).argsort(stable=True)
    y = Band(*(part[order].view(*part.shape[:2], 1, -1, 1) for part in y))
    x = Band(*(part[order].view(len(part), 1, part.shape[1], 1, -1) for part in x))
    return _Taps((tile.rows[order], *tile.place[1:]), y, x, counts[:, order].cpu().numpy())


def _without_zeros(band: Band, length: int, dtype: torch.dtype) -> tuple[Band, Tensor]:
    """The taps that weigh anything, from place 1 on and then the border, and each box's largest count of them."""
    weights = band.weights.to(dtype)
    counts = weights != 0
    places, shape = counts.cumsum(dim=2) * counts, (*weights.shape[:2], weights.shape[2] + 1)
    pixels = band.pixels.new_full(shape, length).scatter_(2, places, band.pixels)
    return Band(pixels, weights.new_zeros(shape).scatter_(2, places, weights)), places.amax(dim=(1, 2))


def _group(counts: np.ndarray, bins: int, channels: int) -> list[int]:
    """The lengths of runs of boxes, each of which is padded to its largest counts."""
    length = counts.shape[1]
    if length == 1:
        return [1]
    before, after = (np.maximum.accumulate(part, axis=1).prod(axis=0) for part in (counts, counts[:, ::-1]))
    firsts = np.arange(1, length)
    whole, halves = length * before[-1] * bins, (firsts * before[:-1] + (length - firsts) * after[-2::-1]) * bins
    cut = int(halves.argmin()) + 1
    if (whole - halves.min()) * channels < _WORTH_A_GROUP:
        if whole <= CHUNK:
            return [length]
        cut = length // 2
    return _group(counts[:, :cut], bins, channels) + _group(counts[:, cut:], bins, channels)
