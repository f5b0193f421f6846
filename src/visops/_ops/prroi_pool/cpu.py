"""Precise RoI Pooling on the CPU. The weights are formed as the reference explains, without cancellation."""

from ..._engines.roi.boxes import check_images
from ..._engines.roi.cpu.backward import TILE_ROWS, dense_bins, new_tile, pool_backward, read_bins
from ..._engines.roi.cpu.blending import Grid, cell
from ..._engines.roi.cpu.boxes import Division, Level, Scene, check_flag, clamped, divide, part_of, scaled, scene_of
from ..._engines.roi.cpu.forward import pool
from ..._engines.roi.cpu.reading import Pixels, new_slab, read_box, row_of, shifted
from ..._engines.roi.cpu.taps import Axis, Box, Sampling, new_boxes, set_tap
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Scalar,
    Task,
    Vector,
    View,
    as_tensor,
    float32,
    float64,
    floor,
    fma,
    inline,
    iota,
    kernel,
    load,
    maximum,
    minimum,
    noinline,
    splat,
    subview,
    total,
    where,
)
from ..._runtime.dispatch.schema import Call

# For the boxes' gradient a pixel has three taps: its weight in the bin, and that weight's slopes in the box's two ends.
_SLOPE_TAPS = 3
# A sum for each of a box's coordinates.
_Sums = tuple[Vector, Vector, Vector, Vector]


def prroi_pool(call: Call) -> Launch | None:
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
    (division, items, threads), coordinates = divide(scene, grads), as_tensor(scene.rois)
    direct = division.groups == 1 and grad_rois.dtype == coordinates.dtype
    by_group = grad_rois[None] if direct else coordinates.new_empty((division.groups, *rois.shape))
    launch = _box_gradients(items, by_group, grads, scene, Sampling(_integrate, _SLOPE_TAPS), division, threads=threads)
    check_flag("prroi_pool", launch, scene)
    if direct:
        return launch
    grad_rois.copy_(by_group.sum(0))
    return None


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
    height, channels, lanes, scale = (
        grads.shape[2],
        division.group_channels,
        division.lanes,
        float32(scene.levels[0].scale),
    )
    boxes = new_boxes(task, scene, sampling, grads)
    slab, tile = new_slab(task, boxes), new_tile(task, grads, channels)
    for item in task:
        part = part_of(division, item, scene)
        for i in range(part.begin, part.end):
            result, of_box = subview(by_group, part.group, boxes.order.rows[i]), subview(grads, boxes.order.rows[i])
            for column in range(5):
                result[column] = 0
            if boxes.order.planes[i] < 0:
                continue
            box, pixels = read_box(task, slab, boxes, i, part, lanes)
            for top in range(0, height if box.window.bottom else 0, TILE_ROWS):
                rows = top, minimum(top + TILE_ROWS, height)
                bins = read_bins(of_box, part.channel, channels, rows, tile)
                for block in range(part.group * channels - part.channel, channels, lanes.count):
                    channel = minimum(block, channels - lanes.count)
                    sums = _slopes(box, shifted(pixels, channel), bins, channel, rows, lanes)
                    # A vector that reaches back must not count its neighbour's channels again.
                    is_own = iota(lanes) >= lanes.dtype(block - channel)
                    for corner in range(4):
                        result[1 + corner] += scale * total(where(is_own, sums[corner], 0))


@noinline
def _slopes(box: Box, pixels: Pixels, bins: Grid, channel: int, rows: Pair, lanes: Lanes) -> _Sums:
    real, (_, ys, xs) = lanes.dtype, box
    by_x1 = by_y1 = by_x2 = by_y2 = splat(lanes, 0)
    for i in range(rows[0], rows[1]):
        for j in range(xs.lists):
            for y in range(ys.starts[i], ys.starts[i + 1] if xs.starts[j] < xs.starts[j + 1] else 0, _SLOPE_TAPS):
                row = row_of(pixels, ys.taps[y].pixel)
                mean = by_start = by_end = splat(lanes, 0)
                for x in range(xs.starts[j], xs.starts[j + 1], _SLOPE_TAPS):
                    value = load(row + xs.taps[x].pixel * pixels.column_stride, lanes)
                    mean = fma(value, real(xs.taps[x].weight), mean)
                    by_start = fma(value, real(xs.taps[x + 1].weight), by_start)
                    by_end = fma(value, real(xs.taps[x + 2].weight), by_end)
                grad = load(cell(bins, i, j) + channel, lanes)
                weighted, mean = grad * real(ys.taps[y].weight), grad * mean
                by_x1, by_x2 = fma(by_start, weighted, by_x1), fma(by_end, weighted, by_x2)
                by_y1, by_y2 = (
                    fma(mean, real(ys.taps[y + 1].weight), by_y1),
                    fma(mean, real(ys.taps[y + 2].weight), by_y2),
                )
    return by_x1, by_y1, by_x2, by_y2
