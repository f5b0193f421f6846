"""Deformable RoI pooling on the CPU: RoIAlign's lists of taps, made for each bin where its offset moves it."""

import math
from typing import NamedTuple

from ..._engines.roi.boxes import images_of
from ..._engines.roi.cpu import align
from ..._engines.roi.cpu.backward import pool_backward
from ..._engines.roi.cpu.bins import TILE_ROWS, dense_bins, new_tile, read_bins
from ..._engines.roi.cpu.blending import cell
from ..._engines.roi.cpu.boxes import Level, Scene, check_flag, scaled, scene_of
from ..._engines.roi.cpu.forward import crossed_sum, pool
from ..._engines.roi.cpu.parts import Division, divide, part_of
from ..._engines.roi.cpu.reading import AT_ONCE, Pixels, new_slab, read_box, shifted
from ..._engines.roi.cpu.taps import CROSSED, Axis, Box, Sampling, new_boxes, set_tap
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pair,
    Pointer,
    Scalar,
    Task,
    View,
    as_tensor,
    as_view,
    at,
    fill,
    float32,
    inline,
    iota,
    kernel,
    load,
    minimum,
    noinline,
    splat,
    subview,
    total,
    where,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "deform_roi_pool"


class _Moves(NamedTuple):
    offset: View
    gamma: float
    samples: align.Settings
    marks_lost: int  # Whether a bin whose offset is not finite gets a tap of NaN, and not none.


def deform_roi_pool(call: Call) -> Launch:
    scene = scene_of((Level(call.input, call.spatial_scale),), call.rois)
    return pool(_NAME, call.output, scene, _sampling(call, marks_lost=True))


def deform_roi_pool_backward(call: Call) -> Launch:
    scene = scene_of((Level(call.output, call.spatial_scale),), call.rois)
    return pool_backward(_NAME, call.grad_output, scene, _sampling(call), call.accumulate)


def deform_roi_pool_backward_offset(call: Call) -> Launch | None:
    if call.input.shape[1] == 0:
        images_of("input")(_NAME, call)
        call.output.zero_()
        return None
    scene, grads = scene_of((Level(call.input, call.spatial_scale),), call.rois), dense_bins(call.grad_output)
    division, items, threads = divide(scene, grads, AT_ONCE)
    by_group = workspace(TensorSpec((division.groups, *call.output.shape), as_tensor(scene.rois).dtype))
    sampling = _sampling(call)._replace(layers=2)
    check_flag(_NAME, _offset_gradients(items, by_group, grads, scene, sampling, division, threads=threads), scene)
    return _add_groups(1, call.output, by_group)


def _sampling(call: Call, marks_lost: bool = False) -> Sampling:
    if call.offset is None:
        return align.average(call.sampling_ratio, aligned=True)
    moves = _Moves(as_view(call.offset), call.gamma, align.Settings(call.sampling_ratio, 1), int(marks_lost))
    return Sampling(_sample, moves, CROSSED)


@inline
def _sample(rows: Axis, columns: Axis, rois: View, row: int, scale: Scalar, moves: _Moves) -> None:
    _sample_axis(rows, subview(rois, row), subview(moves.offset, row), 1, scale, moves)
    _sample_axis(columns, subview(rois, row), subview(moves.offset, row), 0, scale, moves)


@noinline
def _sample_axis(axis: Axis, roi: View, offset: View, down: int, scale: Scalar, moves: _Moves) -> None:
    """A list of weights for each bin and then, if the axis has room for them, a list of their slopes in the offset."""
    real, (_, height, width) = type(scale), offset.shape
    start, extent = align.frame(roi[1 + down], roi[3 + down], scale, 1, moves.samples)
    size, unit = extent / real(height if down else width), scaled(extent, real(float32(moves.gamma)))
    axis.starts[0] = number = 0
    for layer in range(axis.lists // (height * width)):
        for i in range(height):
            for j in range(width):
                edge = start + scaled(real(offset[down, i, j]), unit) + real(i if down else j) * size
                if not (math.isfinite(real(offset[0, i, j])) and math.isfinite(real(offset[1, i, j]))):
                    set_tap(axis, axis.starts[number], 0, real(math.nan))
                    axis.starts[number + 1] = axis.starts[number] + moves.marks_lost
                elif layer == 0:
                    align.list_weights(axis, number, edge, size, moves.samples)
                else:
                    _list_slopes(axis, number, edge, size, unit, moves.samples)
                number += 1


@inline
def _list_slopes(axis: Axis, number: int, edge: Scalar, size: Scalar, unit: Scalar, settings: align.Settings) -> None:
    """Each sample counts -1 for the pixel below it and 1 for the next, so evenly spread ones leave only the ends."""
    low, samples, visited = align.bin_samples(edge, size, axis.length, settings)
    count, last, lower, upper = axis.starts[number], -2, 0, 0
    for sample in range(visited):
        position = align.sample_position(low, size, samples, sample if size >= 0 else visited - 1 - sample)
        if 0 <= position < axis.length - 1:
            below = int(position)
            if below != last:
                count = _append(axis, count, last, lower, unit / samples)
                count = _append(axis, count, last + 1, upper * (below != last + 1), unit / samples)
                last, lower, upper = below, upper * (below == last + 1), 0
            lower, upper = lower - 1, upper + 1
    count = _append(axis, count, last, lower, unit / samples)
    axis.starts[number + 1] = _append(axis, count, last + 1, upper, unit / samples)


@inline
def _append(axis: Axis, count: int, pixel: int, times: int, weight: Scalar) -> int:
    set_tap(axis, count, pixel, type(weight)(times) * weight)
    return count + (times != 0)


@kernel
def _offset_gradients(
    task: Task, by_group: View, grads: View, scene: Scene, sampling: Sampling, division: Division
) -> None:
    (height, width), channels, lanes = grads.shape[2:], division.group_channels, division.lanes
    boxes = new_boxes(task, scene, sampling, grads)
    slab, tile = new_slab(task, boxes), new_tile(task, grads, channels)
    for item in task:
        part = part_of(division, item, scene)
        own = part.group * channels - part.channel, channels
        for place in range(part.begin, part.end):
            row = boxes.order.rows[place]
            result = subview(by_group, part.group, row)
            if boxes.order.planes[place] < 0:
                fill(at(result), 2 * height * width, 0)
                continue
            box, pixels = read_box(task, slab, boxes, place, part, lanes)
            for top in range(0, height, TILE_ROWS):
                rows = top, minimum(top + TILE_ROWS, height)
                bins = read_bins(subview(grads, row), part.channel, channels, rows, tile)
                for i in range(rows[0], rows[1]):
                    for j in range(width):
                        weights, slopes = i * width + j, (height + i) * width + j
                        result[0, i, j] = _dot(box, (weights, slopes), pixels, cell(bins, i, j), own, lanes)
                        result[1, i, j] = _dot(box, (slopes, weights), pixels, cell(bins, i, j), own, lanes)


@noinline
def _dot(box: Box, lists: Pair, pixels: Pixels, grad: Pointer, channels: Pair, lanes: Lanes) -> Scalar:
    """The sum over a range of channels of a bin's gradient times a `crossed_sum`."""
    sums = splat(lanes, 0)
    for block in range(channels[0], channels[1], lanes.count):
        channel = minimum(block, channels[1] - lanes.count)
        products = crossed_sum(box, lists[0], lists[1], shifted(pixels, channel), lanes) * load(grad + channel, lanes)
        # A vector that reaches back must not count its neighbour's channels again.
        sums += where(iota(lanes) >= lanes.dtype(block - channel), products, 0)
    return total(sums)


@kernel
def _add_groups(task: Task, grad_offset: View, by_group: View) -> None:
    for _ in task:
        to, sums, count = at(grad_offset), at(by_group), by_group.strides[0]
        for group in range(1, by_group.shape[0]):
            for i in range(count):
                sums[i] += sums[group * count + i]
        for i in range(count):
            to[i] = sums[i]
