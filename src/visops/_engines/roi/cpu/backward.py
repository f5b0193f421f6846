"""The backward pass of the linear RoI operators.

An item owns a band of rows of one plane, in a group of channels. It sums into a slab, taking the boxes in an order that
does not depend on the bands, and writes the slab once. So no thread waits for another, and the bits are the same at any
thread count.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    STREAMED_BYTES,
    Lanes,
    Launch,
    Pair,
    Pointer,
    Room,
    Scalar,
    Task,
    View,
    at,
    copy_matrix,
    fill,
    flattened,
    fma,
    inline,
    kernel,
    load,
    maximum,
    minimum,
    new_room,
    noinline,
    pixel_stride,
    reserve,
    scratch,
    store,
    stream_run,
    subview,
)
from ...._runtime.memory import is_channels_last, sum_dtype
from .bins import TILE_ROWS, dense_bins, new_tile, prefetch_bins, read_bins
from .blending import Grid, along_rows, cell, from_row, suits_two_passes
from .boxes import Level, Scene, check_flag, first_of_plane
from .parts import channel_lanes, useful_threads
from .taps import PAIRED, SEPARABLE, Axis, Box, Boxes, Sampling, box_at, new_boxes, window_at

_SLAB_ELEMENTS = 1 << 19
_STRIP_ELEMENTS = 1 << 12
_STREAMED_PIXELS = 256
# The groups for a channels-last gradient, whose pixels are best read whole, and for bins that each have their own taps.
_WIDE_GROUPS = 256, 128, 64


class _Band(NamedTuple):
    level: int
    top: int
    bottom: int


class _Division(NamedTuple):
    bands: Sequence[_Band]
    band_count: int
    group_channels: int
    lanes: Lanes
    along: Lanes
    streams: int


class _Sums(NamedTuple):
    """Those of a band. The grid is indexed by the map's rows and columns."""

    grid: Grid
    top: int
    bottom: int


def pool_backward(op: str, grad_output: Tensor, scene: Scene, sampling: Sampling, accumulate: bool = False) -> Launch:
    """Set each level's map to the transpose of `pool` applied to `grad_output`, or add that to it."""
    shapes, threads = tuple([level.map.shape for level in scene.levels]), useful_threads(scene, grad_output)
    wide = is_channels_last(grad_output) or sampling.kind != SEPARABLE
    division, items = _divide(shapes, grad_output.dtype, wide, threads)
    summable = scene.levels if grad_output.dtype == sum_dtype(grad_output.dtype) else None
    operands = dense_bins(grad_output), scene, summable, sampling, division, accumulate
    launch = _pool_backward(items, *operands, threads=threads)
    check_flag(op, launch, scene)
    return launch


@functools.lru_cache(maxsize=256)
def _divide(shapes: tuple[torch.Size, ...], dtype: torch.dtype, wide: bool, threads: int) -> tuple[_Division, int]:
    images, channels = shapes[0][:2]
    lanes = channel_lanes(channels, dtype)
    # Reaching back may repeat an eighth of the work, and a slab should hold a few rows.
    widest = min(channels, _SLAB_ELEMENTS // (4 * shapes[0][3])) if wide else 0
    fitting = [size for size in _WIDE_GROUPS if size <= widest and -channels % size <= channels // 8]
    group_channels = max(fitting, default=lanes.count)
    planes = images * -(-channels // group_channels)
    bands = []
    for level, (_, _, height, width) in enumerate(shapes):
        count = min(height, max(-(-height * width * group_channels // _SLAB_ELEMENTS), -(-threads // planes)))
        bands += [_Band(level, i * height // count, (i + 1) * height // count) for i in range(count)]
    streams = sum(shape.numel() for shape in shapes) * dtype.itemsize >= STREAMED_BYTES
    division = _Division(bands, len(bands), group_channels, lanes, along_rows(lanes, dtype), int(streams))
    return flattened(division), planes * len(bands)


@kernel
def _pool_backward(
    task: Task,
    grads: View,
    scene: Scene,
    summable: Sequence[Level] | None,
    sampling: Sampling,
    division: _Division,
    accumulate: bool,
) -> None:
    """The levels are `summable` if they have the dtype of sums."""
    bands, band_count, channels, lanes, along, streams = division
    images, all_channels = scene.levels[0].map.shape[:2]
    groups = (all_channels + channels - 1) // channels
    boxes = new_boxes(task, scene, sampling, grads)
    slab, strips, tile = new_room(task, lanes.dtype), new_room(task, lanes.dtype), new_tile(task, grads, channels)
    transposed = scratch(task, grads.stored, _STREAMED_PIXELS * channels if streams else 0)
    for item in task:
        image, group = item // band_count // groups, item // band_count % groups
        level, top, bottom = bands[item % band_count]
        gradient = scene.levels[level].map
        width, strides = gradient.shape[3], (pixel_stride(gradient), gradient.strides[1])
        # The last group reaches back into the one before, and keeps only its own channels.
        channel = minimum(group * channels, all_channels - channels)
        skipped, pixels = group * channels - channel, (bottom - top) * width
        owned = at(gradient, image, channel + skipped, top)

        # Whole pixels of whole vectors are summed where they lie. In a slab, a strip may add zeros past the end.
        in_place = summable is not None and strides[0] == channels == all_channels and channels % along.count == 0
        sums = reserve(task, slab, 0 if in_place else pixels * channels + along.count)
        sums = _place_of_sums(summable, in_place, level, image, top, sums)
        if not (in_place and accumulate):
            fill(sums, pixels * channels + along.count * (not in_place), 0)
        if accumulate and not in_place:
            copy_matrix(sums + skipped, (channels, 1), owned, strides, pixels, channels - skipped)

        band = _Sums(Grid(sums + -top * width * channels, width * channels, channels, False), top, bottom)
        _add_boxes(task, band, boxes, level * images + image, grads, channel, tile, strips, lanes, along)

        if streams and strides[0] == 1:
            _stream_planes(owned, strides[1], sums + skipped, channels, pixels, channels - skipped, transposed)
        elif not in_place:
            copy_matrix(owned, strides, sums + skipped, (channels, 1), pixels, channels - skipped)


@inline
def _place_of_sums(
    summable: Sequence[Level] | None, in_place: bool, level: int, image: int, top: int, slab: Pointer
) -> Pointer:
    if summable is None:
        return slab
    return at(summable[level].map, image, 0, top) if in_place else slab


@inline
def _add_boxes(
    task: Task,
    sums: _Sums,
    boxes: Boxes,
    plane: int,
    grads: View,
    channel: int,
    tile: Pointer,
    strips: Room,
    lanes: Lanes,
    along: Lanes,
) -> None:
    (height, width), channels, kind = grads.shape[2:], sums.grid.column_stride, boxes.sampling.kind
    separable, stop = kind == SEPARABLE, first_of_plane(boxes.order, plane + 1)
    for i in range(first_of_plane(boxes.order, plane), stop):
        top, bottom, left, right = window_at(task, boxes, i)
        if bottom <= sums.top or top >= sums.bottom:
            continue
        box = box_at(task, boxes, i)
        prefetch_bins(subview(grads, boxes.order.rows[minimum(i + 1, stop - 1)]), channel, channels)
        for first in range(0, height, TILE_ROWS):
            rows = first, minimum(first + TILE_ROWS, height)
            if separable and (top < sums.top or bottom > sums.bottom):
                rows = _reaching(box.rows, rows, sums)
            if rows[0] < rows[1]:
                bins = read_bins(subview(grads, boxes.order.rows[i]), channel, channels, rows, tile)
                if separable and suits_two_passes((right - left) * channels, box.columns, channels):
                    _by_strips(task, sums, bins, rows, box, strips, lanes, along)
                elif kind == PAIRED:
                    _sample_by_sample(sums, bins, rows, width, box, lanes)
                elif channels % along.count == 0:
                    _bin_by_bin(sums, bins, rows, width, box, kind, along)
                else:
                    _bin_by_bin(sums, bins, rows, width, box, kind, lanes)


@inline
def _stream_planes(
    to: Pointer, stride: int, sums: Pointer, depth: int, pixels: int, channels: int, buffer: Pointer
) -> None:
    """Transpose some channels of a slab into planes, past the caches."""
    for first in range(0, pixels, _STREAMED_PIXELS):
        count = minimum(_STREAMED_PIXELS, pixels - first)
        copy_matrix(buffer, (1, count), sums + first * depth, (depth, 1), count, channels)
        for channel in range(channels):
            stream_run(to + channel * stride + first, buffer + channel * count, count)


@inline
def _reaching(axis: Axis, lists: Pair, sums: _Sums) -> Pair:
    """The part of a range of lists from the first to the last that has a tap in the band."""
    first, stop = lists[1], lists[0]
    for number in range(lists[0], lists[1]):
        for tap in range(axis.starts[number], axis.starts[number + 1]):
            if sums.top <= axis.taps[tap].pixel < sums.bottom:
                first, stop = minimum(first, number), number + 1
    return first, stop


@noinline
def _by_strips(
    task: Task, sums: _Sums, bins: Grid, rows: Pair, box: Box, room: Room, lanes: Lanes, along: Lanes
) -> None:
    """Widen each row of bins into a strip as long as the window, and add the strips to the map's rows."""
    channels, (_, _, left, right) = sums.grid.column_stride, box.window
    length = (right - left) * channels + along.count - 1 & -along.count
    # Few strips at a time stay in the first-level cache.
    step = maximum(_STRIP_ELEMENTS // length, 1)
    strips = reserve(task, room, minimum(step, rows[1] - rows[0]) * length)
    by_column = Grid(strips + -left * channels, length, channels, False)
    for top in range(rows[0], rows[1], step):
        count = minimum(step, rows[1] - top)
        fill(strips, count * length, 0)
        _widen(by_column, from_row(bins, top), count, box.columns, lanes, along)
        for i in range(count):
            for tap in range(box.rows.starts[top + i], box.rows.starts[top + i + 1]):
                y, weight = box.rows.taps[tap]
                if sums.top <= y < sums.bottom:
                    _add_run(cell(sums.grid, y, left), strips + i * length, weight, length, along)


@inline
def _widen(strips: Grid, bins: Grid, rows: int, columns: Axis, lanes: Lanes, along: Lanes) -> None:
    channels = strips.column_stride
    for j in range(columns.lists):
        for tap in range(columns.starts[j], columns.starts[j + 1]):
            x, weight = columns.taps[tap]
            # A length that is known when compiling saves the innermost loop.
            if channels == lanes.count:
                for i in range(rows):
                    _add_run(cell(strips, i, x), cell(bins, i, j), weight, lanes.count, lanes)
            else:
                for i in range(rows):
                    _add_run(cell(strips, i, x), cell(bins, i, j), weight, channels, along)


@inline
def _add_run(to: Pointer, source: Pointer, weight: Scalar, length: int, lanes: Lanes) -> None:
    for i in range(0, length, lanes.count):
        store(to + i, fma(load(source + i, lanes), lanes.dtype(weight), load(to + i, lanes)))


@noinline
def _bin_by_bin(sums: _Sums, bins: Grid, rows: Pair, width: int, box: Box, kind: int, lanes: Lanes) -> None:
    (_, ys, xs), channels = box, sums.grid.column_stride
    for i in range(rows[0], rows[1]):
        for j in range(width):
            down, across = (i, j) if kind == SEPARABLE else (i * width + j, i * width + j)
            for channel in range(0, channels, lanes.count):
                grad = load(cell(bins, i, j) + channel, lanes)
                for row_tap in range(ys.starts[down], ys.starts[down + 1]):
                    y, row_weight = ys.taps[row_tap]
                    first = xs.starts[across]
                    for column_tap in range(first, xs.starts[across + 1] if sums.top <= y < sums.bottom else first):
                        x, weight = xs.taps[column_tap]
                        to = cell(sums.grid, y, x) + channel
                        store(to, fma(grad, lanes.dtype(row_weight * weight), load(to, lanes)))


@noinline
def _sample_by_sample(sums: _Sums, bins: Grid, rows: Pair, width: int, box: Box, lanes: Lanes) -> None:
    """For `PAIRED` taps."""
    (_, ys, xs), channels = box, sums.grid.column_stride
    for i in range(rows[0], rows[1]):
        for j in range(width):
            grads = cell(bins, i, j)
            for tap in range(ys.starts[i * width + j], ys.starts[i * width + j + 1]):
                y, weight = ys.taps[tap]
                if sums.top <= y < sums.bottom:
                    (left, before), (right, after) = xs.taps[tap & -2], xs.taps[tap | 1]
                    first, second = cell(sums.grid, y, left), cell(sums.grid, y, right)
                    for channel in range(0, channels, lanes.count):
                        grad = load(grads + channel, lanes)
                        store(first + channel, fma(grad, lanes.dtype(weight * before), load(first + channel, lanes)))
                        store(second + channel, fma(grad, lanes.dtype(weight * after), load(second + channel, lanes)))
