"""``Wy @ map @ Wx^T`` with banded weights, and its transpose: average RoIAlign and Precise RoI Pooling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...._runtime import gpu
from . import ordered, tiles
from .tiles import Bins, Boxes, BySize, Map, Tiling

# Columns whose weights stay in registers while the rows go by.
_COLUMNS = tl.constexpr(4)


class Band(NamedTuple):
    """The pixels that each bin may weigh along one axis: `taps` of them, in pairs `gap` apart from `origin` on."""

    origin: tl.tensor
    gap: tl.tensor
    taps: tl.tensor
    length: tl.tensor
    shape: tl.tuple  # Whatever the weighting's own function needs.


class Weighting(NamedTuple):
    """An operator's weights, as two Triton functions and the settings that the first one gets.

    ``place(settings, bins, boxes, level, TILING)`` gives which bins are valid, and the `Band` of each one's rows and
    of its columns. ``weight(band, pixel)`` gives the weight of a pixel inside the map, whose position is a float.
    """

    place: Any
    weight: Any
    settings: tuple[Any, ...] | None = None


def pool(
    output: Tensor,
    maps: Sequence[Tensor],
    scales: Sequence[float],
    rois: Tensor,
    weighting: Weighting,
    levels: Tensor | BySize | None = None,
) -> None:
    place, weight, settings = weighting
    maps = tiles.readable(maps, output)
    arguments = gpu.channelwise(output), tiles.box_table(rois, maps[0], levels), tiles.pyramid(maps, scales)
    tiles.launch(_pool, Tiling.of(output, maps[0]), rois, *arguments, settings, place, weight)


def spread(
    grad_maps: Sequence[Tensor],
    scales: Sequence[float],
    grad_output: Tensor,
    rois: Tensor,
    weighting: Weighting,
    levels: Tensor | None = None,
    accumulate: bool = False,
) -> None:
    """The transpose of `pool`: set `grad_maps` to, or add to them, the sum over boxes of ``Wy^T @ grad @ Wx``."""
    place, weight, settings = weighting
    if gpu.in_order():
        source = gpu.channelwise(grad_output), settings, place, weight
        ordered.add_in_order(grad_maps, scales, grad_output, rois, levels, source, _reach, _share, accumulate)
        return
    by_pixel = tiles.is_worth_a_copy(grad_maps, grad_output)
    sums = [gpu.zeroed_sums(grad_map, accumulate, by_pixel) for grad_map in grad_maps]
    tiling, width = Tiling.for_atomics(grad_output, sums[0]), gpu.atomic_width(sums[0])
    grad = gpu.channelwise(grad_output if tiling.planar else gpu.by_pixel(grad_output)[0], width)
    arguments = grad, tiles.box_table(rois, sums[0], levels), tiles.pyramid(sums, scales, width)
    tiles.launch(_spread, tiling, rois, *arguments, settings, place, weight)
    gpu.copy(grad_maps, sums, accumulate)


@gpu.kernel
def _pool(
    output: tl.tuple,
    table: tl.tuple,
    maps: tl.tuple,
    settings: tl.tuple,
    PLACE: tl.constexpr,
    WEIGHT: tl.constexpr,
    TILING: tl.constexpr,
) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.find_map(maps, table, bins, boxes)
    valid, rows, columns = bands(bins, boxes, level, settings, PLACE, TILING)
    total = gpu.zeros_for(level.origin)
    most_rows = tl.max(rows.taps)
    for first in range(0, tl.max(columns.taps), _COLUMNS):
        xs = [_weighted_tap(columns, first + i, level.column_stride, total.dtype, WEIGHT) for i in (0, 1, 2, 3)]
        for number in range(most_rows):
            y_offset, y_weight = _weighted_tap(rows, number, level.row_stride, total.dtype, WEIGHT)
            for i in tl.static_range(_COLUMNS):
                x_offset, x_weight = xs[i]
                weight = y_weight * x_weight
                pixels = tiles.pixels(level, y_offset + x_offset, TILING)
                values = gpu.load(pixels, (weight != 0) & bins.has_channel)
                total = tl.fma(tl.broadcast_to(weight[None, :], values.shape), values, total)
    tiles.store_pooled(output, bins, valid, total)


@gpu.kernel
def _spread(
    grad_output: tl.tuple,
    table: tl.tuple,
    maps: tl.tuple,
    settings: tl.tuple,
    PLACE: tl.constexpr,
    WEIGHT: tl.constexpr,
    TILING: tl.constexpr,
) -> None:
    bins = tiles.program_bins(table, TILING)
    boxes = tiles.read_boxes(table, bins)
    level = tiles.find_map(maps, table, bins, boxes)
    valid, rows, columns = bands(bins, boxes, level, settings, PLACE, TILING)
    grad = gpu.load(tiles.pointers(grad_output, bins), valid & bins.has_channel)
    most_rows = tl.max(rows.taps)
    for first in range(0, tl.max(columns.taps), _COLUMNS):
        xs = [_weighted_tap(columns, first + i, level.column_stride, grad.dtype, WEIGHT) for i in (0, 1, 2, 3)]
        for number in range(most_rows):
            y_offset, y_weight = _weighted_tap(rows, number, level.row_stride, grad.dtype, WEIGHT)
            for i in tl.static_range(_COLUMNS):
                x_offset, x_weight = xs[i]
                weight = y_weight * x_weight
                pixels = tiles.pixels(level, y_offset + x_offset, TILING)
                tl.atomic_add(pixels, weight * grad, (weight != 0) & bins.has_channel, sem="relaxed")


@triton.jit
def bands(
    bins: Bins, boxes: Boxes, level: Map, settings: tl.tuple, PLACE: tl.constexpr, TILING: tl.constexpr
) -> tuple[tl.tensor, Band, Band]:
    """Which bins are valid, and their rows and columns. The others have no rows."""
    valid, rows, columns = PLACE(settings, bins, boxes, level, TILING)
    return valid, Band(rows.origin, rows.gap, tl.where(valid, rows.taps, 0), rows.length, rows.shape), columns


@triton.jit
def tap(band: Band, number: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """One pixel of each bin's band, as an index and as a float, and whether there is one."""
    pair = tl.floor(band.origin + (number >> 1) * band.gap)
    position = tl.minimum(pair, (band.length - 1).to(pair.dtype)) + (number & 1)
    index = position.to(tl.int64)
    return index, position, (number < band.taps) & (index >= 0) & (index < band.length)


@triton.jit
def _weighted_tap(
    band: Band, number: tl.tensor, stride: tl.tensor, dtype: tl.constexpr, WEIGHT: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    index, position, exists = tap(band, tl.cast(number, tl.int32))
    return index * stride, tl.where(exists, WEIGHT(band, position), 0.0).to(dtype)


@triton.jit
def _reach(source: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    _, rows, columns = bands(bins, boxes, level, source[1], source[2], TILING)
    top = tl.where((rows.taps > 0) & (columns.taps > 0), tap(rows, tl.cast(0, tl.int32))[0], ordered.NOWHERE)
    return top, tap(columns, tl.cast(0, tl.int32))[0], tap(rows, rows.taps - 1)[0], tap(columns, columns.taps - 1)[0]


@triton.jit
def _share(
    source: tl.tuple, bin: Bins, box: Boxes, level: Map, y: tl.tensor, x: tl.tensor, TILING: tl.constexpr
) -> tl.tensor:
    _, rows, columns = bands(bin, box, level, source[1], source[2], TILING)
    grad = gpu.load(tiles.pointers(source[0], bin), bin.has_channel)
    WEIGHT: tl.constexpr = source[3]
    weight = WEIGHT(rows, y.to(box.y1.dtype)).to(grad.dtype) * WEIGHT(columns, x.to(box.x1.dtype)).to(grad.dtype)
    return tl.where(weight != 0, weight * grad, 0.0)
