import math
from collections.abc import Sequence

from ..._engines.roi.cpu.align import Settings, average, bin_samples, frame, neighbours, sample_position
from ..._engines.roi.cpu.backward import pool_backward
from ..._engines.roi.cpu.blending import Grid, cell, put
from ..._engines.roi.cpu.boxes import Level, Scene, check_flag, scene_of
from ..._engines.roi.cpu.forward import pool
from ..._engines.roi.cpu.parts import Division, depth_of, divide, part_of
from ..._engines.roi.cpu.reading import Pixels, new_slab, read_box, row_of
from ..._engines.roi.cpu.taps import Axis, Box, Sampling, Tap, new_boxes, set_tap
from ..._engines.roi.cpu.winners import Deposit, Plane, add_at_winners
from ..._engines.roi.cpu.writing import close_rows, fill_box, new_writer, open_rows, prepare_streaming
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    at,
    fma,
    inline,
    kernel,
    load,
    minimum,
    noinline,
    retyped,
    splat,
    where,
)
from ..._runtime.dispatch.schema import Call

# In max mode a sample has three taps: the pixel below it, the one above, and one whose weight is its position.
_SAMPLE_TAPS = 3


def roi_align(call: Call) -> Launch:
    scene = scene_of((Level(call.input, call.spatial_scale),), call.rois)
    return pool("roi_align", call.output, scene, average(call.sampling_ratio, call.aligned))


def roi_align_backward(call: Call) -> Launch:
    scene, sampling = (
        scene_of((Level(call.output, call.spatial_scale),), call.rois),
        average(call.sampling_ratio, call.aligned),
    )
    return pool_backward("roi_align", call.grad_output, scene, sampling, call.accumulate)


def roi_align_max(call: Call) -> Launch:
    outputs, scene = (
        (call.output, call.winner_y, call.winner_x),
        scene_of((Level(call.input, call.spatial_scale),), call.rois),
    )
    sampling = Sampling(_list_samples, Settings(call.sampling_ratio, int(call.aligned)))
    (division, items, threads), streams = divide(scene, call.output, padded=True), prepare_streaming(*outputs)
    launch = _largest_samples(items, *outputs, scene, sampling, division, streams, threads=threads)
    check_flag("roi_align", launch, scene)
    return launch


def roi_align_max_backward(call: Call) -> Launch:
    winners = [call.winner_y, call.winner_x]
    return add_at_winners("roi_align", call.output, call.grad_output, call.rois, winners, _to_sample, call.accumulate)


@inline
def _list_samples(rows: Axis, columns: Axis, rois: View, row: int, scale: Scalar, settings: Settings) -> None:
    _list_along(rows, rois[row, 2], rois[row, 4], scale, settings)
    _list_along(columns, rois[row, 1], rois[row, 3], scale, settings)


@noinline
def _list_along(axis: Axis, low_corner: Scalar, high_corner: Scalar, scale: Scalar, settings: Settings) -> None:
    real, count = type(scale), 0
    start, size = frame(low_corner, high_corner, scale, axis.lists, settings)
    for number in range(axis.lists):
        axis.starts[number], was_inside = count, True
        low, samples, visited = bin_samples(start + real(number) * size, size, axis.length, settings)
        for sample in range(visited):
            position = sample_position(low, size, samples, sample)
            inside = -1 <= position <= axis.length
            # Of a run of samples outside the map, all 0, only the first can win.
            if inside or was_inside:
                below, above, fraction = neighbours(position, axis.length)
                set_tap(axis, count, below, real(1 - fraction if inside else 0))
                set_tap(axis, count + 1, above, real(fraction if inside else 0))
                set_tap(axis, count + 2, below, position)
                count += _SAMPLE_TAPS
            was_inside = inside
    axis.starts[axis.lists] = count


@kernel
def _largest_samples(
    task: Task,
    output: View,
    winner_y: View,
    winner_x: View,
    scene: Scene,
    sampling: Sampling,
    division: Division,
    streams: bool,
) -> None:
    height, channels, lanes = output.shape[2], depth_of(division), division.lanes
    boxes = new_boxes(task, scene, sampling, output)
    slab, values = new_slab(task, boxes), new_writer(task, output, division, streams)
    ys, xs = new_writer(task, winner_y, division, streams), new_writer(task, winner_x, division, streams)
    for item in task:
        part = part_of(division, item, scene)
        for i in range(part.begin, part.end):
            row = boxes.order.rows[i]
            if boxes.order.planes[i] < 0:
                fill_box(values, row, part, math.nan)
                fill_box(ys, row, part, -1)
                fill_box(xs, row, part, -1)
                continue
            box, pixels = read_box(task, slab, boxes, i, part, lanes)
            for top in range(0, height, values.rows):
                grids = open_rows(values, row, part, top), open_rows(ys, row, part, top), open_rows(xs, row, part, top)
                _fill_rows(grids, (top, minimum(top + values.rows, height)), box, pixels, channels, lanes)
                close_rows(values, row, part, top)
                close_rows(ys, row, part, top)
                close_rows(xs, row, part, top)


@noinline
def _fill_rows(
    grids: tuple[Grid, Grid, Grid], rows: Pair, box: Box, pixels: Pixels, channels: int, lanes: Lanes
) -> None:
    values, ys, xs = grids
    for i in range(rows[0], rows[1]):
        for j in range(box.columns.lists):
            for block in range(0, channels, lanes.count):
                channel = minimum(block, channels - lanes.count)
                best, y, x = _largest_sample(box, i, j, pixels, channel, lanes)
                put(cell(values, i, j) + channel, best, values.streams)
                put(cell(ys, i, j) + channel, y, ys.streams)
                put(cell(xs, i, j) + channel, x, xs.streams)


@inline
def _largest_sample(
    box: Box, i: int, j: int, pixels: Pixels, channel: int, lanes: Lanes
) -> tuple[Vector, Vector, Vector]:
    _, rows, columns = box
    coordinates = retyped(lanes, type(rows.taps[0].weight))
    first_row, first_column = rows.starts[i], columns.starts[j]
    best, best_y, best_x = splat(lanes, 0), splat(coordinates, -1), splat(coordinates, -1)
    for row in range(first_row, rows.starts[i + 1], _SAMPLE_TAPS):
        y = rows.taps[row + 2].weight
        for column in range(first_column, columns.starts[j + 1], _SAMPLE_TAPS):
            value = _interpolate(pixels, rows.taps + row, columns.taps + column, channel, lanes)
            wins = (~(value <= best) & (best == best)) | (row == first_row and column == first_column)
            x = columns.taps[column + 2].weight
            best, best_y = where(wins, value, best), where(wins, y, best_y)
            best_x = where(wins, where(x == -1 and y == -1, coordinates.dtype(0), x), best_x)
    return best, best_y, best_x


@inline
def _interpolate(pixels: Pixels, rows: Pointer[Tap], columns: Pointer[Tap], channel: int, lanes: Lanes) -> Vector:
    value = splat(lanes, 0)
    for i in range(2):
        for j in range(2):
            weight = lanes.dtype(rows[i].weight) * lanes.dtype(columns[j].weight)
            if weight != 0:
                pixel = row_of(pixels, rows[i].pixel) + columns[j].pixel * pixels.column_stride
                value = fma(load(pixel + channel, lanes), weight, value)
    return value


@inline
def _to_sample(deposit: Deposit, plane: Plane, grad: Scalar, winners: Sequence[View], offset: int) -> bool:
    height, width, y, x = plane.height, plane.width, at(winners[0])[offset], at(winners[1])[offset]
    real = plane.sums.dtype
    if -1 <= y <= height and -1 <= x <= width and not (y == -1 and x == -1):
        (top, bottom, down), (left, right, across) = neighbours(y, height), neighbours(x, width)
        for pixel_y, row_weight in ((top, real(1 - down)), (bottom, real(down))):
            for pixel_x, weight in ((left, real(1 - across)), (right, real(across))):
                if row_weight * weight != 0:
                    deposit(plane, pixel_y * width + pixel_x, row_weight * weight * grad)
    return True
