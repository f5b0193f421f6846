"""Precise RoI Pooling on the CPU. The weights are formed as the reference explains, without cancellation."""

from ..._engines.roi.boxes import check_images
from ..._engines.roi.cpu.backward import pool_backward
from ..._engines.roi.cpu.bins import TILE_ROWS, dense_bins, new_tile, read_bins
from ..._engines.roi.cpu.blending import Grid, cell, from_row
from ..._engines.roi.cpu.boxes import Level, Scene, check_flag, clamped, scaled, scene_of
from ..._engines.roi.cpu.forward import pool
from ..._engines.roi.cpu.parts import Division, divide, part_of
from ..._engines.roi.cpu.reading import Pixels, new_slab, read_box, row_of
from ..._engines.roi.cpu.taps import Axis, Box, Sampling, new_boxes, set_tap
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    as_tensor,
    at,
    fill,
    float32,
    float64,
    floor,
    fma,
    inline,
    iota,
    kernel,
    lanes_of,
    load,
    maximum,
    minimum,
    new_room,
    noinline,
    reserve,
    splat,
    store,
    subview,
    total,
    where,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

# For the boxes' gradient a pixel has three taps: its weight in the bin, and that weight's slopes in the box's two ends.
_SLOPE_TAPS = 3
# A sum for each of a box's coordinates.
_Sums = tuple[Vector, Vector, Vector, Vector]


def prroi_pool(call: Call) -> Launch:
    scene = scene_of((Level(call.features, call.spatial_scale),), call.rois)
    return pool("prroi_pool", call.output, scene, Sampling(_integrate, None))


def prroi_pool_backward(call: Call) -> Launch:
    scene = scene_of((Level(call.output, call.spatial_scale),), call.rois)
    return pool_backward("prroi_pool", call.grad_output, scene, Sampling(_integrate, None), call.accumulate)


def prroi_pool_backward_rois(call: Call) -> Launch | None:
    grad_rois, features, rois = call.output, call.features, call.rois
    if features.shape[1] == 0:
        check_images("prroi_pool", rois, features.shape[0])
        grad_rois.zero_()
        return None
    scene, grads = scene_of((Level(features, call.spatial_scale),), rois), dense_bins(call.grad_output)
    division, items, threads = divide(scene, grads)
    by_group = workspace(TensorSpec((division.groups, len(rois), 4), as_tensor(scene.rois).dtype))
    sampling = Sampling(_integrate, _SLOPE_TAPS)
    check_flag("prroi_pool", _box_gradients(items, by_group, grads, scene, sampling, division, threads=threads), scene)
    return _add_groups(1, grad_rois, by_group, lanes_of(by_group.dtype, 4))


@inline
def _integrate(rows: Axis, columns: Axis, rois: View, row: int, scale: Scalar, slope_taps: int | None) -> None:
    _integrate_along(rows, scaled(rois[row, 2], scale), scaled(rois[row, 4], scale), slope_taps)
    _integrate_along(columns, scaled(rois[row, 1], scale), scaled(rois[row, 3], scale), slope_taps)


@noinline
def _integrate_along(axis: Axis, start: Scalar, end: Scalar, slope_taps: int | None) -> None:
    real, count = type(start), 0
    size, half = maximum(end - start, 0) / real(axis.lists), real(0.5)
    for i in range(axis.lists):
        axis.starts[i], number = count, real(i)
        edge = start + number * size
        first = clamped(float64(floor(edge)) - 1, 0, axis.length)
        stop = clamped(float64(edge + size) + 3, 0, axis.length)
        left, peak = _share(first - 1, start, size, number), _share(first, start, size, number)
        for pixel in range(first, stop if size > 0 else first):
            right = _share(pixel + 1, start, size, number)
            rising, falling = peak - left, right - peak
            rising_middle, falling_middle = number + (left + peak) * half, number + (peak + right) * half
            area = rising * _unit((start - real(pixel - 1)) + rising_middle * size)
            area += falling * _unit((real(pixel + 1) - start) - falling_middle * size)
            set_tap(axis, count, pixel, area)
            if slope_taps is None:
                count += area != 0
            else:
                by_end = (rising * rising_middle - falling * falling_middle) / real(axis.lists)
                set_tap(axis, count + 1, pixel, rising - falling - by_end)
                set_tap(axis, count + 2, pixel, by_end)
                count += slope_taps * (area != 0)
            left, peak = peak, right
    axis.starts[axis.lists] = count


@inline
def _share(pixel: int, start: Scalar, size: Scalar, number: Scalar) -> Scalar:
    """The share of a bin that lies below a pixel."""
    return _unit((type(start)(pixel) - start) / size - number)


@inline
def _unit(value: Scalar) -> Scalar:
    return minimum(maximum(value, 0), 1)


@kernel
def _box_gradients(
    task: Task, by_group: View, grads: View, scene: Scene, sampling: Sampling, division: Division
) -> None:
    height, channels, lanes = grads.shape[2], division.group_channels, division.lanes
    boxes = new_boxes(task, scene, sampling, grads)
    slab, tile, room = new_slab(task, boxes), new_tile(task, grads, channels), new_room(task, lanes.dtype)
    for item in task:
        part = part_of(division, item, scene)
        for i in range(part.begin, part.end):
            result, of_box = subview(by_group, part.group, boxes.order.rows[i]), subview(grads, boxes.order.rows[i])
            fill(at(result), 4, 0)
            if boxes.order.planes[i] < 0:
                continue
            box, pixels = read_box(task, slab, boxes, i, part, lanes)
            strips = reserve(task, room, _SLOPE_TAPS * (box.window.right - box.window.left) * channels)
            for top in range(0, height if box.window.bottom else 0, TILE_ROWS):
                rows = top, minimum(top + TILE_ROWS, height)
                bins = read_bins(of_box, part.channel, channels, rows, tile)
                slopes = _slopes(
                    box, pixels, bins, rows, (part.group * channels - part.channel, channels), strips, lanes
                )
                for corner in range(4):
                    result[corner] += float32(scene.levels[0].scale) * total(slopes[corner])


@kernel
def _add_groups(task: Task, grad_rois: View, by_group: View, corners: Lanes) -> None:
    for _ in task:
        for row in range(grad_rois.shape[0]):
            sums = splat(corners, 0)
            for group in range(by_group.shape[0]):
                sums += load(at(by_group, group, row), corners)
            grad_rois[row, 0] = 0
            store(at(grad_rois, row, 1), sums)


@noinline
def _slopes(box: Box, pixels: Pixels, bins: Grid, rows: Pair, own: Pair, strips: Pointer, lanes: Lanes) -> _Sums:
    """What some rows of bins add to the box's gradient in a range of its channels."""
    by_x1 = by_y1 = by_x2 = by_y2 = splat(lanes, 0)
    channels = own[1]
    for i in range(rows[0], rows[1]):
        if box.rows.starts[i] == box.rows.starts[i + 1]:
            continue
        _blend_rows(strips, box, i, pixels, channels, lanes)
        for block in range(own[0], channels, lanes.count):
            channel = minimum(block, channels - lanes.count)
            columns = strips + (channel - box.window.left * _SLOPE_TAPS * channels)
            x1, y1, x2, y2 = _row_slopes(columns, channels, box.columns, from_row(bins, i), channel, lanes)
            # A vector that reaches back must not count its neighbour's channels again.
            is_own = iota(lanes) >= lanes.dtype(block - channel)
            by_x1, by_y1 = by_x1 + where(is_own, x1, 0), by_y1 + where(is_own, y1, 0)
            by_x2, by_y2 = by_x2 + where(is_own, x2, 0), by_y2 + where(is_own, y2, 0)
    return by_x1, by_y1, by_x2, by_y2


@inline
def _blend_rows(strips: Pointer, box: Box, i: int, pixels: Pixels, channels: int, lanes: Lanes) -> None:
    """For each column of the window: its mean over a row of bins, and that mean's slopes in y1 and y2."""
    real, (window, ys, _) = lanes.dtype, box
    for x in range(window.left, window.right):
        for block in range(0, channels, lanes.count):
            channel = minimum(block, channels - lanes.count)
            mean = by_start = by_end = splat(lanes, 0)
            for y in range(ys.starts[i], ys.starts[i + 1], _SLOPE_TAPS):
                value = load(row_of(pixels, ys.taps[y].pixel) + (x * pixels.column_stride + channel), lanes)
                mean = fma(value, real(ys.taps[y].weight), mean)
                by_start = fma(value, real(ys.taps[y + 1].weight), by_start)
                by_end = fma(value, real(ys.taps[y + 2].weight), by_end)
            to = strips + ((x - window.left) * _SLOPE_TAPS * channels + channel)
            store(to, mean)
            store(to + channels, by_start)
            store(to + 2 * channels, by_end)


@inline
def _row_slopes(columns: Pointer, channels: int, xs: Axis, bins: Grid, channel: int, lanes: Lanes) -> _Sums:
    real = lanes.dtype
    by_x1 = by_y1 = by_x2 = by_y2 = splat(lanes, 0)
    for j in range(xs.lists):
        for x in range(xs.starts[j], xs.starts[j + 1], _SLOPE_TAPS):
            column, grad = columns + xs.taps[x].pixel * _SLOPE_TAPS * channels, load(cell(bins, 0, j) + channel, lanes)
            mean, weighted = grad * load(column, lanes), grad * real(xs.taps[x].weight)
            by_x1, by_x2 = fma(mean, real(xs.taps[x + 1].weight), by_x1), fma(mean, real(xs.taps[x + 2].weight), by_x2)
            by_y1 = fma(load(column + channels, lanes), weighted, by_y1)
            by_y2 = fma(load(column + 2 * channels, lanes), weighted, by_y2)
    return by_x1, by_y1, by_x2, by_y2
