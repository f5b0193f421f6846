"""Precise RoI Pooling on the CPU. The weights are formed as the reference explains, without cancellation."""

from collections.abc import Callable
from typing import NamedTuple

from ..._engines.roi.boxes import check_images
from ..._engines.roi.cpu.boxes import Axis, Box, Level, Rule, Span, clamped, scaled
from ..._engines.roi.cpu.pooling import Job, Tap, Work, blank_tap, new_job, pool, tile_rows, visit_boxes, weighted_sum
from ..._engines.roi.cpu.reading import Pixels, row_of, shifted
from ..._engines.roi.cpu.spreading import read_bins, spread
from ..._runtime.cpu.language import (
    DType,
    Lanes,
    Launch,
    Opaque,
    Pointer,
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
    one_register,
    scratch,
    splat,
    subview,
    total,
    where,
)
from ..._runtime.dispatch.schema import Call


def prroi_pool(call: Call) -> Launch:
    levels, rule = (Level(call.features, call.spatial_scale),), Rule(_frame, _plan, blank_tap, _weight_tap)
    return pool("prroi_pool", [call.output], levels, call.rois, rule, weighted_sum)


def prroi_pool_backward(call: Call) -> Launch:
    levels, rule = (Level(call.output, call.spatial_scale),), Rule(_frame, _plan, blank_tap, _weight_tap)
    return spread("prroi_pool", levels, call.grad_output, call.rois, rule, call.accumulate)


def prroi_pool_backward_rois(call: Call) -> Launch | None:
    grad_rois, features, rois = call.output, call.features, call.rois
    if features.shape[1] == 0:
        check_images("prroi_pool", rois, features.shape[0])
        grad_rois.zero_()
        return None
    levels, rule = (Level(features, call.spatial_scale),), Rule(_frame, _plan, _blank_slopes, _slope_tap)
    # Seven sums are live at once, so each has fewer registers than in the forward pass.
    job, runs, groups = new_job(levels, rois, None, call.grad_output, rule, None, registers=2)
    coordinates = as_tensor(job.rois)
    direct = groups == 1 and grad_rois.dtype == coordinates.dtype
    by_group = grad_rois[None] if direct else coordinates.new_empty((groups, *rois.shape))
    launch = _box_gradients(runs * groups, by_group, call.grad_output.flatten(2), job)
    if launch.flagged:
        check_images("prroi_pool", rois, features.shape[0])
    if direct:
        return launch
    grad_rois.copy_(by_group.sum(0))
    return None


class _Slopes(NamedTuple):
    """A pixel's weight in a bin, and its derivatives in the box's two ends."""

    pixel: int
    weight: Scalar
    by_start: Scalar
    by_end: Scalar


# A sum for each of a box's coordinates.
_Sums = tuple[Vector, Vector, Vector, Vector]


@inline
def _frame(low: Scalar, high: Scalar, scale: Scalar, settings: Opaque) -> tuple[Scalar, Scalar]:
    return scaled(low, scale), maximum(scaled(high, scale) - scaled(low, scale), 0)


@inline
def _blank_slopes(coordinate: Scalar, weight: DType) -> _Slopes:
    return _Slopes(0, weight(0), weight(0), weight(0))


@inline
def _weight_tap(tap: _Slopes) -> tuple[Tap, bool]:
    return Tap(tap.pixel, tap.weight), tap.weight != 0


@inline
def _slope_tap(tap: _Slopes) -> tuple[_Slopes, bool]:
    return tap, tap.weight != 0


@noinline
def _plan(axis: Axis, span: Span, bins: int, as_tap: Callable[[_Slopes], tuple[Tap | _Slopes, bool]]) -> None:
    starts, taps = axis
    real, weight, start, count = type(span.start), type(taps[0].weight), span.start, 0
    size, half = span.extent / real(bins), real(0.5)
    for i in range(bins):
        starts[i], number = count, real(i)
        edge = start + number * size
        first = clamped(float64(floor(edge)) - 1, span.low, span.high)
        stop = clamped(float64(edge + size) + 3, span.low, span.high)
        left, peak = _share(first - 1, start, size, number), _share(first, start, size, number)
        for pixel in range(first, stop if size > 0 else first):
            right = _share(pixel + 1, start, size, number)
            rising, falling = peak - left, right - peak
            rising_middle, falling_middle = number + (left + peak) * half, number + (peak + right) * half
            area = rising * _unit((start - real(pixel - 1)) + rising_middle * size)
            area += falling * _unit((real(pixel + 1) - start) - falling_middle * size)
            by_end = (rising * rising_middle - falling * falling_middle) / real(bins)
            taps[count], matters = as_tap(
                _Slopes(pixel, weight(area), weight(rising - falling - by_end), weight(by_end))
            )
            count += matters
            left, peak = peak, right
    starts[bins] = count


@inline
def _share(pixel: int, start: Scalar, size: Scalar, number: Scalar) -> Scalar:
    """The share of a bin that lies below a pixel."""
    return _unit((type(start)(pixel) - start) / size - number)


@inline
def _unit(value: Scalar) -> Scalar:
    return minimum(maximum(value, 0), 1)


@kernel
def _box_gradients(task: Task, by_group: View, grads: View, job: Job) -> None:
    bins = tile_rows(job.work.bins) * job.work.bins[1] + one_register(grads.dtype).count
    tile = scratch(task, grads.stored, bins * job.work.lanes.count)
    visit_boxes(task, job, _box_gradient, (by_group, grads, tile, float32(job.levels[0].scale)))


@noinline
def _box_gradient(
    state: tuple[View, View, Pointer, Scalar],
    work: Work,
    box: Box,
    pixels: Pixels,
    rows: Axis,
    columns: Axis,
    group: int,
    channel: int,
    channels: int,
) -> None:
    by_group, grads, tile, scale = state
    (height, width), lanes = work.bins, work.lanes
    result, of_box = subview(by_group, group, box.row), subview(grads, box.row)
    for corner in range(5):
        result[corner] = 0
    for block in range(group * work.group_channels - channel, channels if box.plane >= 0 else 0, lanes.count):
        lane = minimum(block, channels - lanes.count)
        zeros = splat(lanes, 0)
        sums = zeros, zeros, zeros, zeros
        for top in range(0, height, tile_rows(work.bins)):
            bottom = minimum(top + tile_rows(work.bins), height)
            source, stride = read_bins(of_box, channel + lane, tile, top * width, bottom * width, lanes)
            for i in range(top, bottom):
                for j in range(width):
                    grad = source + (i * width + j) * stride
                    sums = _add_bin(sums, shifted(pixels, lane), grad, rows, i, columns, j, lanes)
        for corner in range(4):
            # A last block that reaches back must not count its neighbour's channels again.
            result[1 + corner] += scale * total(where(iota(lanes) >= lanes.dtype(block - lane), sums[corner], 0))


@inline
def _add_bin(
    sums: _Sums, pixels: Pixels, grad: Pointer, rows: Axis, i: int, columns: Axis, j: int, lanes: Lanes
) -> _Sums:
    by_x1, by_y1, by_x2, by_y2 = sums
    for row_tap in range(rows.starts[i], rows.starts[i + 1] if columns.starts[j] < columns.starts[j + 1] else 0):
        y = rows.taps[row_tap]
        row = row_of(pixels, y.pixel)
        mean = by_start = by_end = splat(lanes, 0)
        for column_tap in range(columns.starts[j], columns.starts[j + 1]):
            x = columns.taps[column_tap]
            value = load(row + x.pixel * pixels.column_stride, lanes)
            mean, by_start = fma(value, x.weight, mean), fma(value, x.by_start, by_start)
            by_end = fma(value, x.by_end, by_end)
        weighted, mean = load(grad, lanes) * y.weight, load(grad, lanes) * mean
        by_x1, by_x2 = fma(by_start, weighted, by_x1), fma(by_end, weighted, by_x2)
        by_y1, by_y2 = fma(mean, y.by_start, by_y1), fma(mean, y.by_end, by_y2)
    return by_x1, by_y1, by_x2, by_y2
