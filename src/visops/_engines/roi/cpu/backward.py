"""The backward pass of the linear RoI operators: the forward pass with its taps turned around.

An item owns a band of rows of one plane, in a group of channels. It sums into a slab, taking the boxes in an order that
does not depend on the bands, and writes the slab once. So no thread waits for another, and the bits are the same at any
thread count.
"""

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Pointer,
    Room,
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
    one_register,
    pixel_stride,
    reserve,
    scratch,
    splat,
    store,
    subview,
)
from ...._runtime.memory import is_channels_last
from .blending import Grid, add_lines, along_rows, blend_columns, cell, from_row, suits_two_passes
from .boxes import Scene, channel_lanes, check_flag, first_of_plane, useful_threads
from .reading import flat, shifted
from .taps import Axis, Box, Sampling, Tap, box_at, new_boxes, reach, window_at

_SLAB_ELEMENTS = 1 << int(os.environ.get("SL", 19))
# The rows of bins that are taken at once.
TILE_ROWS = 16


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


class _Rooms(NamedTuple):
    starts: Room
    taps: Room
    strips: Room


def pool_backward(op: str, grad_output: Tensor, scene: Scene, sampling: Sampling, accumulate: bool = False) -> Launch:
    """Set each level's map to the transpose of `pool` applied to `grad_output`, or add that to it."""
    shapes, threads = tuple([level.map.shape for level in scene.levels]), useful_threads(scene, grad_output)
    division, items = _divide(shapes, grad_output.dtype, is_channels_last(grad_output), threads)
    launch = _pool_backward(items, dense_bins(grad_output), scene, sampling, division, accumulate, threads=threads)
    check_flag(op, launch, scene)
    return launch


def dense_bins(grads: Tensor) -> Tensor:
    """`grads`, or a copy in which one stride leads from each bin to the next."""
    return grads.flatten(2).unflatten(2, grads.shape[2:])


@functools.lru_cache(maxsize=256)
def _divide(
    shapes: tuple[torch.Size, ...], dtype: torch.dtype, interleaved: bool, threads: int
) -> tuple[_Division, int]:
    images, channels = shapes[0][:2]
    lanes = channel_lanes(channels, dtype)
    group_channels = lanes.count * max(
        1, min(int(os.environ.get("GC", 4)) if interleaved else int(os.environ.get("GN", 1)), channels // lanes.count)
    )
    planes = images * -(-channels // group_channels)
    bands = []
    for level, (_, _, height, width) in enumerate(shapes):
        count = min(height, max(-(-height * width * group_channels // _SLAB_ELEMENTS), -(-threads // planes)))
        bands += [_Band(level, i * height // count, (i + 1) * height // count) for i in range(count)]
    along = along_rows(lanes, dtype)
    return flattened(_Division(bands, len(bands), group_channels, lanes, along)), planes * len(bands)


@kernel
def _pool_backward(
    task: Task, grads: View, scene: Scene, sampling: Sampling, division: _Division, accumulate: bool
) -> None:
    bands, band_count, channels, lanes, along = division
    (images, all_channels), (height, width) = scene.levels[0].map.shape[:2], grads.shape[2:]
    groups = (all_channels + channels - 1) // channels
    boxes = new_boxes(task, scene, sampling, grads)
    slab, tile = new_room(task, lanes.dtype), new_tile(task, grads, channels)
    rooms = _Rooms(new_room(task, 0), new_room(task, Tap(0, scene.rois.dtype(0))), new_room(task, lanes.dtype))
    for item in task:
        image, group = item // band_count // groups, item // band_count % groups
        level, top, bottom = bands[item % band_count]
        gradient, plane = scene.levels[level].map, level * images + image
        # The last group reaches back into the one before, and keeps only its own channels.
        channel = minimum(group * channels, all_channels - channels)
        skipped, stride, pixels = (
            group * channels - channel,
            gradient.shape[3] * channels,
            (bottom - top) * gradient.shape[3],
        )
        owned, strides = at(gradient, image, channel + skipped, top), (pixel_stride(gradient), gradient.strides[1])

        # A strip may add zeros to one vector past the end.
        sums = reserve(task, slab, pixels * channels + along.count)
        fill(sums, pixels * channels + along.count, 0)
        if accumulate:
            copy_matrix(sums + skipped, (channels, 1), owned, strides, pixels, channels - skipped)
        band, stop = Grid(sums + -top * stride, stride, channels, False), first_of_plane(boxes.order, plane + 1)
        for i in range(first_of_plane(boxes.order, plane), stop):
            window = window_at(task, boxes, i)
            if window.bottom <= top or window.top >= bottom:
                continue
            box, of_box = box_at(task, boxes, i), subview(grads, boxes.order.rows[i])
            for first in range(0, height, TILE_ROWS):
                rows = first, minimum(first + TILE_ROWS, height)
                rows = _reaching(box.rows, rows, (top, bottom)) if sampling.separable else rows
                if rows[0] < rows[1]:
                    bins = read_bins(of_box, channel, channels, rows, tile)
                    length = (window.right - window.left) * channels
                    if sampling.separable and suits_two_passes(length, box.columns, channels):
                        _by_strips(task, band, (top, bottom), bins, rows, box, rooms, lanes, along)
                    else:
                        _bin_by_bin(band, (top, bottom), bins, rows, width, box, sampling.separable, lanes)
        copy_matrix(owned, strides, sums + skipped, (channels, 1), pixels, channels - skipped)


@inline
def new_tile(task: Task, grads: View, channels: int) -> Pointer:
    bins = minimum(TILE_ROWS, grads.shape[2]) * grads.shape[3] + one_register(grads.dtype).count
    return scratch(task, grads.stored, 0 if channels == 1 or grads.strides[1] == 1 else bins * channels)


@inline
def read_bins(grads: View, channel: int, channels: int, rows: Pair, tile: Pointer) -> Grid:
    """Some rows of a box's ``(C, Ph, Pw)`` gradient, with some channels side by side."""
    (_, height, width), (by_channel, by_row, by_column) = grads.shape, grads.strides
    if channels == 1 or by_channel == 1:
        return Grid(at(grads, channel), by_row, by_column, False)
    # Shuffles transpose no less than a register's width.
    count = minimum(maximum((rows[1] - rows[0]) * width, one_register(grads.dtype).count), height * width)
    first, by_bin = minimum(rows[0] * width, height * width - count), by_column if width > 1 else by_row
    copy_matrix(tile, (1, channels), at(grads, channel) + first * by_bin, (by_channel, by_bin), channels, count)
    return Grid(tile + -first * channels, width * channels, channels, False)


@inline
def _reaching(axis: Axis, lists: Pair, band: Pair) -> Pair:
    """The part of a range of lists from the first to the last that has a tap in the band."""
    first, stop = lists[1], lists[0]
    for number in range(lists[0], lists[1]):
        for tap in range(axis.starts[number], axis.starts[number + 1]):
            if band[0] <= axis.taps[tap].pixel < band[1]:
                first, stop = minimum(first, number), number + 1
    return first, stop


@noinline
def _by_strips(
    task: Task, sums: Grid, band: Pair, bins: Grid, rows: Pair, box: Box, rooms: _Rooms, lanes: Lanes, along: Lanes
) -> None:
    """Widen each row of bins into a strip as long as the window, and add the strips to the map's rows."""
    channels, (_, _, left, right), count = sums.column_stride, box.window, rows[1] - rows[0]
    length = (right - left) * channels + along.count - 1 & -along.count
    strips = reserve(task, rooms.strips, count * length)
    for i in range(count):
        store(strips + (i + 1) * length + -along.count, splat(along, 0))
    by_column = _turned(task, rooms, box.columns, (0, box.columns.lists), (left, right))
    blend_columns(
        Grid(strips, length, channels, False), from_row(bins, rows[0]), count, by_column, channels, lanes, along
    )

    top, bottom = reach(box.rows, rows[0], rows[1])
    by_row, source = (
        _turned(task, rooms, box.rows, rows, (top, bottom)),
        flat(strips + -rows[0] * length, length, channels),
    )
    for y in range(maximum(top, band[0]), minimum(bottom, band[1])):
        if by_row.starts[y - top] < by_row.starts[y - top + 1]:
            for start in range(0, length, along.count):
                to = cell(sums, y, left) + start
                store(to, add_lines(load(to, along), shifted(source, start), by_row, y - top))


@inline
def _turned(task: Task, rooms: _Rooms, axis: Axis, lists: Pair, pixels: Pair) -> Axis:
    """For each of a range of pixels, the lists that read it, in their order: a counting sort of their taps."""
    begin, end, low, count = axis.starts[lists[0]], axis.starts[lists[1]], pixels[0], pixels[1] - pixels[0]
    starts, taps = reserve(task, rooms.starts, count + 2), reserve(task, rooms.taps, end - begin)
    fill(starts, count + 2, 0)
    for tap in range(begin, end):
        starts[axis.taps[tap].pixel - low + 2] += 1
    for pixel in range(count):
        starts[pixel + 2] += starts[pixel + 1]
    for number in range(lists[0], lists[1]):
        for tap in range(axis.starts[number], axis.starts[number + 1]):
            pixel, weight = axis.taps[tap]
            taps[starts[pixel - low + 1]] = Tap(number, weight)
            starts[pixel - low + 1] += 1
    return Axis(starts, taps, end - begin, count, axis.lists)


@noinline
def _bin_by_bin(
    sums: Grid, band: Pair, bins: Grid, rows: Pair, width: int, box: Box, separable: int, lanes: Lanes
) -> None:
    for i in range(rows[0], rows[1]):
        for j in range(width):
            number = i if separable else i * width + j
            for row_tap in range(box.rows.starts[number], box.rows.starts[number + 1]):
                y = box.rows.taps[row_tap]
                first, stop = (
                    (box.columns.starts[j], box.columns.starts[j + 1]) if separable else (row_tap, row_tap + 1)
                )
                for column_tap in range(first, stop if band[0] <= y.pixel < band[1] else first):
                    x = box.columns.taps[column_tap]
                    to, weight = cell(sums, y.pixel, x.pixel), lanes.dtype(y.weight * x.weight)
                    for channel in range(0, sums.column_stride, lanes.count):
                        store(
                            to + channel,
                            fma(load(cell(bins, i, j) + channel, lanes), weight, load(to + channel, lanes)),
                        )
