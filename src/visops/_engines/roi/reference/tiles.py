"""Dividing the boxes, bins and channels into parts of bounded size."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...._runtime.memory import CHUNK
from .geometry import BAND_MARGIN, Axis, ScaledBoxes, patch_index

# Placing a sample, a band's pixel or a winner takes this many elements' worth of temporaries.
_GEOMETRY = 16
# For a caller with one temporary of this size at a time, where others have several.
LARGE_CHUNK = 4 * CHUNK


class Tile(NamedTuple):
    """Some bins and channels of some boxes."""

    images: Tensor
    y: Axis
    x: Axis
    place: tuple[Tensor, slice, slice, slice]  # in a ``(K, C, Ph, Pw)`` tensor
    on_map: bool  # If not, all its samples lie outside.

    @property
    def rows(self) -> Tensor:
        return self.place[0]

    @property
    def channels(self) -> slice:
        return self.place[1]

    def patches(self, features: Tensor, y_pixels: Tensor, x_pixels: Tensor) -> Tensor:
        """``(boxes, bin rows, bin columns, band height, band width, channels)``."""
        return features[:, self.channels].permute(0, 2, 3, 1)[patch_index(self.images, y_pixels, x_pixels)]


class _Bins(NamedTuple):
    """The host's copy of an `Axis`: each box's start, and the size of its bins."""

    start: np.ndarray
    size: np.ndarray
    axis: Axis

    def reach_map(self, boxes: slice, part: range) -> np.ndarray:
        """For each box, false if these bins lie beyond the map by more than rounding could hide."""
        start, size = self.start[boxes], self.size[boxes]
        first, last = start + part.start * size, start + part.stop * size
        margin = 3 + (abs(start) + abs(size) * self.axis.bins) * 2**-20
        return (np.maximum(first, last) > -margin) & (np.minimum(first, last) < self.axis.length + margin)

    def longest(self, boxes: slice) -> float:
        return float(abs(self.size[boxes]).max())

    def widest_band(self, boxes: slice) -> int:
        return int(min(self.longest(boxes) + BAND_MARGIN, self.axis.length))


def tiles(
    boxes: ScaledBoxes,
    y: Axis,
    x: Axis,
    channels: int,
    sampling_ratio: int = 0,
    visits_samples: bool = False,
    gathers_whole: bool = True,
) -> Iterator[Tile]:
    """Halve the valid boxes, then one box's bins, then one bin's channels, until a tile's temporaries fit in a chunk.

    The smallest tile is one channel of one bin, which the map bounds. The host waits once, for the boxes.

    Args:
        gathers_whole: Whether the caller holds the pixels of all a tile's boxes at once, and not of one at least.
    """
    y, x = y._replace(size=y.bin_size()), x._replace(size=x.bin_size())
    heights, widths = y.bin_size()[:, 0], x.bin_size()[:, 0]
    order = torch.maximum(heights.abs(), widths.abs()).where(boxes.valid, torch.inf).argsort(stable=True)
    on_host = torch.stack([y.start, heights, x.start, widths, boxes.valid])[:, order].cpu().numpy()
    down, across = _Bins(on_host[0], on_host[1], y), _Bins(on_host[2], on_host[3], x)
    least = max(sampling_ratio, 1) if visits_samples else 1

    def cut(ranks: range, rows: range, columns: range, planes: range) -> Iterator[Tile]:
        some = _as_slice(ranks)
        on_map = bool((down.reach_map(some, rows) & across.reach_map(some, columns)).any())
        height, width = (max(bins.widest_band(some), least) if on_map else 1 for bins in (down, across))
        tall, wide = len(rows) * height, len(columns) * width
        geometry = (tall + wide + (len(rows) + len(columns)) * max(sampling_ratio, 0)) * _GEOMETRY * len(ranks)
        pixels = tall * wide * (len(planes) + 2) * (len(ranks) if gathers_whole else 1)
        whole: list[Any] = [ranks, rows, columns, planes]
        divisible = [i for i in (0, *((1, 2) if tall > wide else (2, 1)), 3) if len(whole[i]) > 1]
        if max(geometry, pixels) <= (CHUNK if gathers_whole else LARGE_CHUNK) or not divisible:
            chosen = order[some]
            y_part = y.take(chosen)._replace(part=rows, longest=down.longest(some))
            x_part = x.take(chosen)._replace(part=columns, longest=across.longest(some))
            place = chosen, _as_slice(planes), _as_slice(rows), _as_slice(columns)
            yield Tile(boxes.images[chosen], y_part, x_part, place, on_map)
            return
        which = divisible[0]
        middle = len(whole[which]) // 2
        for half in (whole[which][:middle], whole[which][middle:]):
            yield from cut(*[*whole[:which], half, *whole[which + 1 :]])

    if channels and (count := np.count_nonzero(on_host[4])):
        yield from cut(range(count), range(y.bins), range(x.bins), range(channels))


def winner_blocks(
    boxes: ScaledBoxes, shape: Sequence[int]
) -> Iterator[tuple[tuple[Tensor, slice, slice], Tensor, Tensor]]:
    """Places that cover the boxes in a ``(K, C, Ph, Pw)`` tensor, with their images and channels as indices."""
    valid = boxes.valid.nonzero()[:, 0]
    sizes = len(valid), *shape[1:]
    steps = [max(1, CHUNK // _GEOMETRY // max(1, math.prod(sizes[dim + 1 :]))) for dim in range(3)]
    channels = torch.arange(shape[1], device=valid.device)[:, None, None]
    for starts in itertools.product(*(range(0, size, step) for size, step in zip(sizes[:3], steps, strict=True))):
        chosen, planes, rows = (slice(start, start + step) for start, step in zip(starts, steps, strict=True))
        yield (valid[chosen], planes, rows), boxes.images[valid[chosen], None, None, None], channels[planes]


def _as_slice(part: range) -> slice:
    return slice(part.start, part.stop)
