"""RoIAlign's samples, and the weights of their average."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.memory import sum_dtype
from .geometry import Axis, Band, ScaledBoxes


class Samples(NamedTuple):
    """RoIAlign's sample points along one axis."""

    positions: Tensor  # (boxes, bins, samples)
    exists: Tensor  # False where a bin has fewer samples than another
    per_bin: Tensor  # (boxes, 1): the divisor, which also counts samples left out far from the map


def align_axes(boxes: ScaledBoxes, bins: Sequence[int], feature_map: Tensor, aligned: bool) -> tuple[Axis, Axis]:
    """RoIAlign's ``(y, x)`` axes."""

    def axis(low: Tensor, high: Tensor, bins: int, length: int) -> Axis:
        if aligned:
            return Axis(low - 0.5, (high - 0.5) - (low - 0.5), bins, length)
        return Axis(low, (high - low).clamp(min=1), bins, length)

    return axis(boxes.y1, boxes.y2, bins[0], feature_map.shape[2]), axis(
        boxes.x1, boxes.x2, bins[1], feature_map.shape[3]
    )


def align_samples(axis: Axis, sampling_ratio: int, first_only: bool = False) -> Samples:
    size = axis.bin_size()
    per_bin = torch.full_like(size, sampling_ratio) if sampling_ratio > 0 else size.ceil().clamp(min=0)
    low = axis.start[:, None] + axis.bin_numbers() * size
    count = per_bin.expand_as(low)
    # Adaptive samples are over half a pixel apart. A bin with more than the map can hold keeps those around the map.
    most = 2 * axis.length + 8
    if sampling_ratio <= 0 and (axis.longest is None or axis.longest > most):
        step = size / per_bin
        near = torch.maximum(low, -2 - (-2 - low) % step)
        count = torch.where(per_bin > most, ((low + size - near) / step - 0.5).ceil().clamp(0, most), count)
        low = torch.where(per_bin > most, near, low)

    def bound(longest: float) -> int:
        return sampling_ratio if sampling_ratio > 0 else min(math.ceil(longest), most)

    number = torch.arange(1 if first_only else axis.room_for(lambda: count, bound), dtype=low.dtype, device=low.device)
    positions = low[..., None] + (number + 0.5) * size[..., None] / per_bin[..., None].clamp(min=1)
    return Samples(positions, number < count[..., None], per_bin)


def neighbours(positions: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """RoIAlign's interpolation along one axis: the pixels below and above, the latter's weight, and what is inside."""
    inside = (positions >= -1) & (positions <= length)
    clamped = torch.where(inside, positions, 0).clamp(0, length - 1)
    below = clamped.floor()
    return below.long().clamp(max=length - 1), clamped.ceil().long().clamp(max=length - 1), clamped - below, inside


def corners(y: Tensor, x: Tensor, feature_map: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The row, column and weight of each of the four pixels around some samples."""
    top, bottom, down, inside_y = neighbours(y, feature_map.shape[2])
    left, right, across, inside_x = neighbours(x, feature_map.shape[3])
    for row, row_weight in ((top, 1 - down), (bottom, down)):
        for column, column_weight in ((left, 1 - across), (right, across)):
            yield row, column, (row_weight * column_weight * (inside_y & inside_x)).to(sum_dtype(feature_map.dtype))


def align_band(axis: Axis, sampling_ratio: int) -> Band:
    """The weights of average RoIAlign."""
    samples = align_samples(axis, sampling_ratio)
    below, above, fraction, inside = neighbours(samples.positions, axis.length)
    return _mean_over(samples, axis, inside, (below, 1 - fraction), (above, fraction))


def slope_band(axis: Axis, sampling_ratio: int) -> Band:
    """Their derivatives in a shift of the bins, from the right. A sample that is clamped has none."""
    samples = align_samples(axis, sampling_ratio)
    below, ones = neighbours(samples.positions, axis.length)[0], torch.ones_like(samples.positions)
    moves = (samples.positions >= 0) & (samples.positions < axis.length - 1)
    return _mean_over(samples, axis, moves, (below, -ones), (below + 1, ones))


def _mean_over(samples: Samples, axis: Axis, counts: Tensor, *taps: tuple[Tensor, Tensor]) -> Band:
    pixels = axis.band_pixels()
    weights = torch.zeros_like(pixels, dtype=samples.positions.dtype)
    first, counts = pixels[..., :1], counts & samples.exists
    for pixel, weight in taps:
        weights.scatter_add_(2, (pixel - first).clamp(0, pixels.shape[2] - 1), weight * counts)
    return Band(pixels, weights / samples.per_bin[..., None].clamp(min=1))
