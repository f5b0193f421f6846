"""The forward pass of the linear RoI operators."""

import math
from typing import NamedTuple

from torch import Tensor

from ...._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Pointer,
    Task,
    Vector,
    View,
    fma,
    inline,
    kernel,
    load,
    maximum,
    minimum,
    new_room,
    noinline,
    reserve,
    splat,
    store,
)
from .blending import Grid, along_rows, blend_columns, blend_lines, cell, from_row, put, suits_two_passes
from .boxes import Scene, check_flag
from .parts import Division, divide, part_of
from .reading import AT_ONCE, Pixels, new_slab, read_box, row_of, shifted, widened
from .taps import CROSSED, SEPARABLE, Box, Sampling, new_boxes
from .writing import close_rows, fill_box, new_writer, open_rows, prepare_streaming


class _Strip(NamedTuple):
    """A row of a box's window, as one run of elements. Its length is 0 if the box is better summed bin by bin."""

    left: int
    length: int
    channels: int
    at_once: int


def pool(op: str, output: Tensor, scene: Scene, sampling: Sampling) -> Launch:
    """Set each bin to the weighted sum of the pixels that `sampling` lists."""
    division, items, threads = divide(scene, output, None if sampling.kind == SEPARABLE else AT_ONCE)
    along = along_rows(division.lanes, output.dtype)
    streams = prepare_streaming(output)
    launch = _pool(items, output, scene, sampling, division, along, streams, threads=threads)
    check_flag(op, launch, scene)
    return launch


@kernel
def _pool(
    task: Task, output: View, scene: Scene, sampling: Sampling, division: Division, along: Lanes, streams: bool
) -> None:
    """The division's lanes run across one pixel's channels. Those `along` a row span several pixels, or registers."""
    (height, width), channels, lanes = output.shape[2:], division.group_channels, division.lanes
    boxes = new_boxes(task, scene, sampling, output)
    slab, strips = new_slab(task, boxes), new_room(task, lanes.dtype)
    writer = new_writer(task, output, division, streams)
    for item in task:
        part = part_of(division, item, scene)
        for i in range(part.begin, part.end):
            row = boxes.order.rows[i]
            if boxes.order.planes[i] < 0:
                fill_box(writer, row, part, math.nan)
                continue
            box, pixels = read_box(task, slab, boxes, i, part, lanes)
            strip = _strip_of(box, pixels, channels, lanes, along)
            for top in range(0, height, writer.rows):
                bins, rows = open_rows(writer, row, part, top), (top, minimum(top + writer.rows, height))
                if sampling.kind == SEPARABLE and strip.length:
                    room = reserve(task, strips, strip.at_once * strip.length)
                    _by_strips(bins, rows, box, pixels, strip, room, lanes, along)
                else:
                    _bin_by_bin(bins, rows, width, box, pixels, channels, sampling.kind, lanes)
                close_rows(writer, row, part, top)


@inline
def _strip_of(box: Box, pixels: Pixels, channels: int, lanes: Lanes, along: Lanes) -> _Strip:
    left, count = widened(box, AT_ONCE if lanes.count > 1 else along.count)
    length = (count - 1) * pixels.column_stride + channels
    suits = suits_two_passes(length, box.columns, maximum(channels, along.count // AT_ONCE))
    if not suits or length < along.count or box.window.top == box.window.bottom:
        length = 0
    # Few strips at a time stay in the first-level cache.
    return _Strip(left, length, channels, 1 if channels >= along.count else AT_ONCE)


@noinline
def _by_strips(
    bins: Grid, rows: Pair, box: Box, pixels: Pixels, strip: _Strip, room: Pointer, lanes: Lanes, along: Lanes
) -> None:
    """Sum the map's rows into a strip for each row of bins, and then the strips' columns into the bins."""
    left, length, channels, at_once = strip
    skipped = left * pixels.column_stride
    lines, strips = shifted(pixels, skipped), Grid(room + -skipped, length, pixels.column_stride, False)
    for top in range(rows[0], rows[1], at_once):
        count = minimum(at_once, rows[1] - top)
        for i in range(count):
            blend_lines(room + i * length, lines, box.rows, top + i, length, along, False)
        blend_columns(from_row(bins, top), strips, count, box.columns, channels, lanes, along)


@noinline
def _bin_by_bin(
    bins: Grid, rows: Pair, width: int, box: Box, pixels: Pixels, channels: int, kind: int, lanes: Lanes
) -> None:
    for i in range(rows[0], rows[1]):
        for j in range(width):
            for block in range(0, channels, lanes.count):
                channel = minimum(block, channels - lanes.count)
                to, number = cell(bins, i, j) + channel, i * width + j
                if kind == SEPARABLE:
                    store(to, _column_by_column(box, i, j, pixels, channel, lanes))
                elif kind == CROSSED:
                    put(to, crossed_sum(box, number, number, shifted(pixels, channel), lanes), bins.streams)
                else:
                    put(to, _paired_sum(box, number, pixels, channel, lanes), bins.streams)


@inline
def _column_by_column(box: Box, i: int, j: int, pixels: Pixels, channel: int, lanes: Lanes) -> Vector:
    """It sums in the order of `_by_strips`, so the bits do not depend on the choice."""
    result = splat(lanes, 0)
    for column_tap in range(box.columns.starts[j], box.columns.starts[j + 1]):
        x, column = box.columns.taps[column_tap], splat(lanes, 0)
        for row_tap in range(box.rows.starts[i], box.rows.starts[i + 1]):
            y = box.rows.taps[row_tap]
            pixel = row_of(pixels, y.pixel) + x.pixel * pixels.column_stride
            column = fma(load(pixel + channel, lanes), lanes.dtype(y.weight), column)
        result = fma(column, lanes.dtype(x.weight), result)
    return result


@inline
def crossed_sum(box: Box, i: int, j: int, pixels: Pixels, lanes: Lanes) -> Vector:
    """The weighted sum over every pair from row list `i` and column list `j`."""
    result = splat(lanes, 0)
    for row_tap in range(box.rows.starts[i], box.rows.starts[i + 1]):
        y, line = box.rows.taps[row_tap], splat(lanes, 0)
        row = row_of(pixels, y.pixel)
        for column_tap in range(box.columns.starts[j], box.columns.starts[j + 1]):
            x = box.columns.taps[column_tap]
            line = fma(load(row + x.pixel * pixels.column_stride, lanes), lanes.dtype(x.weight), line)
        result = fma(line, lanes.dtype(y.weight), result)
    return result


@inline
def _paired_sum(box: Box, number: int, pixels: Pixels, channel: int, lanes: Lanes) -> Vector:
    result = splat(lanes, 0)
    for tap in range(box.rows.starts[number], box.rows.starts[number + 1], 2):
        (top, upper), (bottom, lower) = box.rows.taps[tap], box.rows.taps[tap + 1]
        (left, before), (right, after) = box.columns.taps[tap], box.columns.taps[tap + 1]
        above, below = row_of(pixels, top) + channel, row_of(pixels, bottom) + channel
        left, right = left * pixels.column_stride, right * pixels.column_stride
        result = fma(load(above + left, lanes), lanes.dtype(upper * before), result)
        result = fma(load(above + right, lanes), lanes.dtype(upper * after), result)
        result = fma(load(below + left, lanes), lanes.dtype(lower * before), result)
        result = fma(load(below + right, lanes), lanes.dtype(lower * after), result)
    return result
