import functools
import math
from collections.abc import Sequence

from torch import Tensor

from ..._engines.roi.cpu.blending import Grid, cell, put
from ..._engines.roi.cpu.boxes import Level, Scene, check_flag, clamped, scaled, scene_of
from ..._engines.roi.cpu.parts import Division, depth_of, divide, part_of
from ..._engines.roi.cpu.reading import Pixels, flat, new_slab, read_box, row_of, shifted, widened
from ..._engines.roi.cpu.taps import Axis, Box, Sampling, new_boxes, reach, set_tap
from ..._engines.roi.cpu.winners import Deposit, Plane, add_at_winners
from ..._engines.roi.cpu.writing import close_rows, fill_box, new_writer, open_rows, prepare_streaming
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Room,
    Scalar,
    Task,
    Vector,
    View,
    at,
    ceil,
    floor,
    inline,
    kernel,
    lanes_for,
    load,
    mask_bits,
    maximum,
    minimum,
    new_room,
    noinline,
    reserve,
    retyped,
    splat,
    store,
    uint64,
    where,
)
from ..._runtime.dispatch.schema import Call
from .checks import check_argmax

# A bin's rows and its columns.
_Cells = tuple[Pair, Pair]


def roi_pool(call: Call) -> Launch:
    return _launch(call, call.output, call.argmax)


def roi_pool_values(call: Call) -> Launch:
    return _launch(call, call.output)


def roi_pool_backward(call: Call) -> Launch:
    argmax, grads = call.argmax, call.grad_output
    check = functools.partial(check_argmax, argmax, call.map_size[1] * call.map_size[2])
    return add_at_winners("roi_pool", call.output, grads, call.rois, [argmax], _to_argmax, call.accumulate, check)


def _launch(call: Call, output: Tensor, argmax: Tensor | None = None) -> Launch:
    scene = scene_of((Level(call.input, call.spatial_scale),), call.rois)
    sampling = Sampling(_list_cells, int(call.caffe_bins))
    division, items, threads = divide(scene, output, registers=4, padded=True)
    streams = prepare_streaming(output) if argmax is None else prepare_streaming(output, argmax)
    # A single channel's vectors run along the rows, unless the winners' places are wanted.
    along = lanes_for(output.dtype) if division.lanes.count == 1 and argmax is None else None
    launch = _largest_pixels(items, output, argmax, scene, sampling, division, along, streams, threads=threads)
    check_flag("roi_pool", launch, scene)
    return launch


@inline
def _list_cells(rows: Axis, columns: Axis, rois: View, row: int, scale: Scalar, caffe_bins: int) -> None:
    _list_along(rows, rois[row, 2], rois[row, 4], scale, caffe_bins)
    _list_along(columns, rois[row, 1], rois[row, 3], scale, caffe_bins)


@noinline
def _list_along(axis: Axis, low_corner: Scalar, high_corner: Scalar, scale: Scalar, caffe_bins: int) -> None:
    real, count = type(scale), 0
    start, extent = _frame(low_corner, high_corner, scale, caffe_bins)
    size = extent / real(axis.lists)
    for number in range(axis.lists):
        axis.starts[number] = count
        low, high = real(number) * size, real(number + 1) * size
        if caffe_bins:
            first, stop = floor(low) + start, ceil(high) + start
        else:
            first, stop = floor(low + start), ceil(high + start)
        for pixel in range(clamped(first, 0, axis.length), clamped(stop, 0, axis.length) if extent > 0 else 0):
            set_tap(axis, count, pixel, real(1))
            count += 1
    axis.starts[axis.lists] = count


@inline
def _frame(low: Scalar, high: Scalar, scale: Scalar, caffe_bins: int) -> tuple[Scalar, Scalar]:
    """A box's start and extent on the map."""
    one = type(low)(1)
    if caffe_bins:
        start = _round_away(scaled(low, scale))
        return start, maximum(_round_away(scaled(high, scale)) - start + one, 1)
    return scaled(low, scale), scaled(high + one, scale) - scaled(low, scale)


@inline
def _round_away(value: Scalar) -> Scalar:
    whole = floor(abs(value))
    return math.copysign(whole + floor((abs(value) - whole) * type(value)(2)), value)


@kernel
def _largest_pixels(
    task: Task,
    output: View,
    argmax: View[int] | None,
    scene: Scene,
    sampling: Sampling,
    division: Division,
    along: Lanes | None,
    streams: bool,
) -> None:
    height, channels, lanes = output.shape[2], depth_of(division), division.lanes
    boxes = new_boxes(task, scene, sampling, output)
    slab, strips = new_slab(task, boxes), new_room(task, lanes.dtype)
    values, places = new_writer(task, output, division, streams), new_writer(task, argmax, division, streams)
    for item in task:
        part = part_of(division, item, scene)
        for i in range(part.begin, part.end):
            row = boxes.order.rows[i]
            if boxes.order.planes[i] < 0:
                fill_box(values, row, part, math.nan)
                fill_box(places, row, part, -1)
                continue
            box, pixels = read_box(task, slab, boxes, i, part, lanes)
            for top in range(0, height, values.rows):
                bins, rows = open_rows(values, row, part, top), (top, minimum(top + values.rows, height))
                if not _fill_by_strips(task, bins, rows, box, pixels, strips, lanes, along):
                    _fill_rows(bins, open_rows(places, row, part, top), rows, box, pixels, channels, lanes)
                close_rows(values, row, part, top)
                close_rows(places, row, part, top)


@noinline
def _fill_rows(
    values: Grid, places: Grid | None, rows: Pair, box: Box, pixels: Pixels, channels: int, lanes: Lanes
) -> None:
    width, may_have_nan = box.columns.length, False
    if places is not None:
        # The comparisons leave no register for a test, so one pass over the window makes it for all bins.
        may_have_nan = _sum_is_nan(pixels, (reach(box.rows, rows[0], rows[1]), box.window[2:]), channels, lanes)
    for i in range(rows[0], rows[1]):
        for j in range(box.columns.lists):
            cells = _span(box.rows, i), _span(box.columns, j)
            for block in range(0, channels, lanes.count):
                channel = minimum(block, channels - lanes.count)
                if places is None:
                    best = _largest(shifted(pixels, channel), cells, lanes)
                else:
                    indices = retyped(lanes, places.origin.dtype)
                    best, place = _first_largest(shifted(pixels, channel), cells, width, lanes, indices)
                    if may_have_nan:
                        best, place = _first_nan(shifted(pixels, channel), cells, width, best, place)
                    put(cell(places, i, j) + channel, place, places.streams)
                put(cell(values, i, j) + channel, best, values.streams)


@inline
def _fill_by_strips(
    task: Task, values: Grid, rows: Pair, box: Box, pixels: Pixels, strips: Room, lanes: Lanes, along: Lanes | None
) -> bool:
    """Find each column's largest value in a row of bins, and then each bin's. Tell whether the map suits that."""
    if along is None:
        return False
    if pixels.column_stride != 1 or box.columns.length < along.count:
        return False
    left, count = widened(box, along.count)
    strip = reserve(task, strips, count) + -left
    for i in range(rows[0], rows[1]):
        for block in range(0, count, along.count):
            x = left + minimum(block, count - along.count)
            store(strip + x, _largest(pixels, (_span(box.rows, i), (x, x + 1)), along))
        for j in range(box.columns.lists):
            columns = _span(box.columns, j) if box.window.top < box.window.bottom else (0, 0)
            store(cell(values, i, j), _largest(flat(strip, 0, 1), ((0, 1), columns), lanes))
    return True


@inline
def _span(axis: Axis, number: int) -> Pair:
    count = axis.starts[number + 1] - axis.starts[number]
    first = axis.taps[axis.starts[number]].pixel if count else 0
    return first, first + count


@inline
def _largest(pixels: Pixels, cells: _Cells, lanes: Lanes) -> Vector:
    (top, bottom), (left, right) = cells
    if top == bottom or left == right:
        return splat(lanes, 0)
    # A sum of magnitudes is NaN just where a value is, and costs less than a test.
    best, magnitudes = splat(lanes, -math.inf), splat(lanes, 0)
    # Neighbouring bins are equally tall, so this way round the inner loop's end is foreseen.
    for x in range(left, right):
        for y in range(top, bottom):
            value = load(row_of(pixels, y) + x * pixels.column_stride, lanes)
            best, magnitudes = maximum(value, best), magnitudes + abs(value)
    return where(magnitudes == magnitudes, best, magnitudes)


@inline
def _sum_is_nan(pixels: Pixels, cells: _Cells, channels: int, lanes: Lanes) -> bool:
    (top, bottom), (left, right) = cells
    sums = splat(lanes, 0)
    for y in range(top, bottom):
        for x in range(left, right):
            pixel = row_of(pixels, y) + x * pixels.column_stride
            for block in range(0, channels - lanes.count, lanes.count):
                sums += load(pixel + block, lanes)
            sums += load(pixel + (channels - lanes.count), lanes)
    return mask_bits(sums != sums) != 0


@inline
def _first_largest(pixels: Pixels, cells: _Cells, width: int, lanes: Lanes, indices: Lanes) -> tuple[Vector, Vector]:
    (top, bottom), (left, right) = cells
    if top == bottom or left == right:
        return splat(lanes, 0), splat(indices, -1)
    best, place = splat(lanes, -math.inf), splat(indices, top * width + left)
    for y in range(top, bottom):
        for x in range(left, right):
            value = load(row_of(pixels, y) + x * pixels.column_stride, lanes)
            best, place = maximum(value, best), where(value > best, indices.dtype(y * width + x), place)
    return best, place


@inline
def _first_nan(pixels: Pixels, cells: _Cells, width: int, best: Vector, place: Vector) -> tuple[Vector, Vector]:
    """Where a bin has a NaN, the first one replaces the largest value."""
    (top, bottom), (left, right) = cells
    for y in range(bottom - 1, top - 1, -1):
        for x in range(right - 1, left - 1, -1):
            value = load(row_of(pixels, y) + x * pixels.column_stride, best.lanes)
            is_nan = value != value
            best, place = where(is_nan, value, best), where(is_nan, place.dtype(y * width + x), place)
    return best, place


@inline
def _to_argmax(deposit: Deposit, plane: Plane, grad: Scalar, winners: Sequence[View[int]], offset: int) -> bool:
    pixel = at(winners[0])[offset]
    if uint64(int(pixel)) < uint64(plane.height * plane.width):
        deposit(plane, pixel, grad)
        return True
    return pixel == -1
