"""The forward pass of the linear RoI operators."""

import math

from torch import Tensor

from ...._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Room,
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
from .blending import AT_ONCE, Grid, along_rows, blend_columns, blend_lines, cell, from_row, suits_two_passes
from .boxes import Division, Scene, check_flag, divide, part_of
from .reading import Pixels, new_slab, read_box, row_of, shifted, widened
from .taps import Box, Sampling, new_boxes
from .writing import close_rows, fill_box, new_writer, open_rows, prepare_streaming


def pool(op: str, output: Tensor, scene: Scene, sampling: Sampling) -> Launch:
    """Set each bin to the weighted sum of the pixels that `sampling` lists."""
    division, items, threads = divide(scene, output)
    along = along_rows(division.lanes, output.dtype)
    streams = prepare_streaming(output)
    launch = _pool(items, output, scene, sampling, division, along, streams, threads=threads)
    check_flag(op, launch, scene)
    return launch


@kernel
def _pool(
    task: Task, output: View, scene: Scene, sampling: Sampling, division: Division, along: Lanes, streams: bool
) -> None:
    """`division.lanes` run across channels. Vectors `along` a row are as long, or for few channels span pixels."""
    height, lanes = output.shape[2], division.lanes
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
            for top in range(0, height, writer.rows):
                bins, rows = open_rows(writer, row, part, top), (top, minimum(top + writer.rows, height))
                if not (
                    sampling.separable
                    and _by_strips(task, bins, rows, box, pixels, part.channels, strips, lanes, along)
                ):
                    _bin_by_bin(bins, rows, output.shape[3], box, pixels, part.channels, sampling.separable, lanes)
                close_rows(writer, row, part, top)


@noinline
def _by_strips(
    task: Task, bins: Grid, rows: Pair, box: Box, pixels: Pixels, channels: int, room: Room, lanes: Lanes, along: Lanes
) -> bool:
    """Sum the map's rows into a strip for each row of bins, and then its columns. Return False if that does not suit."""
    stride = pixels.column_stride
    left, count = widened(box, AT_ONCE if lanes.count > 1 else along.count)
    length = (count - 1) * stride + channels
    if box.window.top == box.window.bottom or length < along.count:
        return False
    if not suits_two_passes(length, box.columns, maximum(channels, along.count // AT_ONCE)):
        return False
    # Few strips at a time stay in the first-level cache.
    step = 1 if channels >= along.count else AT_ONCE
    strips = reserve(task, room, step * length)
    for top in range(rows[0], rows[1], step):
        count = minimum(step, rows[1] - top)
        for i in range(count):
            blend_lines(strips + i * length, shifted(pixels, left * stride), box.rows, top + i, length, along, False)
        source = Grid(strips + -left * stride, length, stride, False)
        blend_columns(from_row(bins, top), source, count, box.columns, channels, lanes, along)
    return True


@noinline
def _bin_by_bin(
    bins: Grid, rows: Pair, width: int, box: Box, pixels: Pixels, channels: int, separable: int, lanes: Lanes
) -> None:
    for i in range(rows[0], rows[1]):
        for j in range(width):
            for block in range(0, channels, lanes.count):
                channel = minimum(block, channels - lanes.count)
                if separable:
                    store(cell(bins, i, j) + channel, _crossed_sum(box, i, j, pixels, channel, lanes))
                else:
                    store(cell(bins, i, j) + channel, _paired_sum(box, i * width + j, pixels, channel, lanes))


@inline
def _crossed_sum(box: Box, i: int, j: int, pixels: Pixels, channel: int, lanes: Lanes) -> Vector:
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
def _paired_sum(box: Box, number: int, pixels: Pixels, channel: int, lanes: Lanes) -> Vector:
    result = splat(lanes, 0)
    for tap in range(box.rows.starts[number], box.rows.starts[number + 1]):
        y, x = box.rows.taps[tap], box.columns.taps[tap]
        pixel = row_of(pixels, y.pixel) + x.pixel * pixels.column_stride
        result = fma(load(pixel + channel, lanes), lanes.dtype(y.weight * x.weight), result)
    return result
