"""The forward pass of every RoI operator. An item is a run of boxes and a group of channels."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    DType,
    Lanes,
    Launch,
    Opaque,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    as_tensor,
    as_view,
    at,
    copy_matrix,
    flattened,
    fma,
    inline,
    kernel,
    load,
    maximum,
    minimum,
    noinline,
    pixel_stride,
    scratch,
    splat,
    store,
    subview,
)
from ..boxes import check_images, geometry_dtype
from .boxes import Axis, Box, Level, Rule, channel_lanes, first_of_plane, new_axes, sorted_boxes
from .reading import Pixels, choose_ring, has_vectors, new_slab, read_box, row_of, shifted

# The most channels in a group, and the bins in a tile: together they keep a tile in the second-level cache.
_GROUP_CHANNELS = 256
_TILE_BINS = 256
# Fewer outputs than this are not worth another item.
_ITEM_OUTPUTS = 1 << 13

# For one bin, a vector for each output, and None for the rest.
Pooled = tuple[Vector, Vector | None, Vector | None]
Reduce = Callable[[Pixels, Axis, int, Axis, int, Lanes, Opaque], Pooled]
# An output and a tile. Vectors go straight to a channels-last output, and through the tile to any other.
_Sink = tuple[View, Pointer] | None
# Where vectors go, and the strides between bins and between channels.
_Target = tuple[Pointer, int, int] | None


class Work(NamedTuple):
    """What a launch computes, and how that is divided into items."""

    rule: Rule
    reduce: Opaque  # A `Reduce`, or None for a visit that needs none.
    bins: tuple[int, int]
    level_count: int
    runs: int
    group_channels: int
    groups: int
    lanes: Lanes


class Job(NamedTuple):
    rois: View
    levels: Sequence[Level]
    choices: View[int] | None
    work: Work


Visit = Callable[[Opaque, Work, Box, Pixels, Axis, Axis, int, int, int], None]


class Tap(NamedTuple):
    pixel: int
    weight: Scalar


def new_job(
    levels: Sequence[Level],
    rois: Tensor,
    choices: Tensor | None,
    pooled: Tensor,
    rule: Rule,
    reduce: Reduce | None,
    registers: int = 4,
    narrowest: int = 1,
) -> tuple[Job, int, int]:
    """The job for outputs like `pooled`, its runs and its groups."""
    in_place = {as_tensor(level.map).stride()[1] for level in levels} == {1}
    sizes = pooled.shape, pooled.dtype, len(levels), in_place, torch.get_num_threads(), registers, narrowest
    work, runs, groups = _divide(rule, reduce, *sizes)
    real = geometry_dtype(pooled, rois)
    rois = rois if rois.dtype == real else rois.to(real)
    return Job(as_view(rois), levels, None if choices is None else as_view(choices), work), runs, groups


@functools.lru_cache(maxsize=256)
def _divide(
    rule: Rule,
    reduce: Reduce | None,
    shape: torch.Size,
    dtype: torch.dtype,
    level_count: int,
    in_place: bool,
    threads: int,
    registers: int,
    narrowest: int,
) -> tuple[Work, int, int]:
    count, channels, height, width = shape
    lanes = channel_lanes(channels, dtype, registers, narrowest)
    in_place = (in_place and channels >= lanes.count) or lanes.count == 1
    group_channels = _GROUP_CHANNELS if in_place else lanes.count
    groups = -(-channels // group_channels)
    # Each run transposes the map's rows anew, so a transposed map is split by channels as far as that goes.
    wanted = -(-(16 if in_place else 2) * threads // groups)
    runs = max(1, min(wanted, count, shape.numel() // (groups * _ITEM_OUTPUTS)))
    work = Work(rule, reduce, (height, width), level_count, runs, group_channels, groups, lanes)
    return flattened(work), runs, groups


def pool(
    op: str,
    outputs: Sequence[Tensor],
    levels: Sequence[Level],
    rois: Tensor,
    rule: Rule,
    reduce: Reduce,
    choices: Tensor | None = None,
    narrowest: int = 1,
) -> Launch:
    """Fill up to three outputs with ``reduce(pixels, rows, i, columns, j, lanes, settings)`` at each ``(i, j)``."""
    job, runs, groups = new_job(levels, rois, choices, outputs[0], rule, reduce, 4, narrowest)
    launch = _pool(runs * groups, job, *outputs, *[None] * (3 - len(outputs)))
    if launch.flagged:
        check_images(op, rois, levels[0].map.shape[0])
    return launch


@inline
def blank_tap(coordinate: Scalar, weight: DType) -> Tap:
    return Tap(0, weight(0))


@inline
def weighted_sum(pixels: Pixels, rows: Axis, i: int, columns: Axis, j: int, lanes: Lanes, settings: Opaque) -> Pooled:
    result = splat(lanes, 0)
    for row_tap in range(rows.starts[i], rows.starts[i + 1]):
        y, row_weight = rows.taps[row_tap]
        row, row_sum = row_of(pixels, y), splat(lanes, 0)
        for column_tap in range(columns.starts[j], columns.starts[j + 1]):
            x, weight = columns.taps[column_tap]
            row_sum = fma(load(row + x * pixels.column_stride, lanes), weight, row_sum)
        result = fma(row_sum, row_weight, result)
    return result, None, None


@inline
def visit_boxes(task: Task, job: Job, visit: Visit, state: Opaque) -> None:
    """Call ``visit(state, work, box, pixels, rows, columns, group, channel, channels)`` for the task's items."""
    rois, levels, choices, work = job
    count, rule, lanes = rois.shape[0], work.rule, work.lanes
    images, all_channels = levels[0].map.shape[:2]
    boxes = sorted_boxes(task, rois, levels, work.level_count, choices, rule.frame, rule.settings)
    rows, columns = new_axes(task, boxes, count, work.bins, rule, lanes)
    slab = new_slab(task, levels, boxes, count, lanes)
    for item in task:
        run, group = item // work.groups, item % work.groups
        channel = vector_start(group * work.group_channels, all_channels, lanes)
        channels = minimum((group + 1) * work.group_channels, all_channels) - channel
        begin, run_end = run * count // work.runs, (run + 1) * count // work.runs
        while begin < run_end:
            plane = boxes[begin].plane
            end = minimum(first_of_plane(boxes, count, plane + 1), run_end)
            features = levels[plane // images if plane >= 0 else 0].map
            planes = subview(features, plane % images)
            ring, ring_end = choose_ring(slab, features, boxes, begin, end), 0
            pixels = Pixels(at(planes), 0, 0, 0, 0, 0)
            for i in range(begin, end):
                box = boxes[i]
                if plane >= 0:
                    rule.plan(rows, box.y, work.bins[0], rule.settings)
                    rule.plan(columns, box.x, work.bins[1], rule.settings)
                    pixels, ring_end = read_box(slab, planes, channel, box, rows, work.bins[0], ring, ring_end, lanes)
                visit(state, work, box, pixels, rows, columns, group, channel, channels)
            begin = end


@kernel
def _pool(task: Task, job: Job, first: View, second: View | None, third: View | None) -> None:
    bins, channels = job.work.bins, minimum(job.work.group_channels, first.shape[1])
    room = tile_rows(bins) * bins[1] * maximum(channels, job.work.lanes.count)
    sinks = _new_sink(task, first, room), _new_sink(task, second, room), _new_sink(task, third, room)
    visit_boxes(task, job, _pool_box, sinks)


@inline
def vector_start(channel: int, channels: int, lanes: Lanes) -> int:
    """The last vector reaches back into the one before. Lanes that the channels cannot fill are dropped."""
    return maximum(minimum(channel, channels - lanes.count), 0)


@inline
def tile_rows(bins: Pair) -> int:
    """The rows of bins that are transposed together."""
    return minimum(maximum(_TILE_BINS // bins[1], 1), bins[0])


@noinline
def _pool_box(
    sinks: tuple[_Sink, _Sink, _Sink],
    work: Work,
    box: Box,
    pixels: Pixels,
    rows: Axis,
    columns: Axis,
    group: int,
    channel: int,
    channels: int,
) -> None:
    first, second, third = sinks
    (height, width), lanes = work.bins, work.lanes
    if box.plane < 0:
        _fill_box(first, box.row, channel, channels, math.nan)
        _fill_box(second, box.row, channel, channels, -1)
        _fill_box(third, box.row, channel, channels, -1)
        return
    for top in range(0, height, tile_rows(work.bins)):
        bottom = minimum(top + tile_rows(work.bins), height)
        corner = box.row, channel, top
        targets = (
            _open(first, corner, channels, lanes),
            _open(second, corner, channels, lanes),
            _open(third, corner, channels, lanes),
        )
        for i in range(top, bottom):
            for j in range(width):
                for block in range(0, channels, lanes.count):
                    lane, place = vector_start(block, channels, lanes), (i - top) * width + j
                    values = work.reduce(shifted(pixels, lane), rows, i, columns, j, lanes, work.rule.settings)
                    _put(targets[0], place, lane, values[0])
                    _put(targets[1], place, lane, values[1])
                    _put(targets[2], place, lane, values[2])
        _close(first, corner, channels, (bottom - top) * width, lanes)
        _close(second, corner, channels, (bottom - top) * width, lanes)
        _close(third, corner, channels, (bottom - top) * width, lanes)


@inline
def _new_sink(task: Task, output: View | None, room: int) -> _Sink:
    if output is None:
        return None
    return output, scratch(task, output.stored, room)


@inline
def _open(sink: _Sink, corner: tuple[int, int, int], channels: int, lanes: Lanes) -> _Target:
    if sink is None:
        return None
    output, tile = sink
    if has_vectors(output, lanes):
        return at(output, corner[0], corner[1], corner[2]), pixel_stride(output), output.strides[1]
    return tile, maximum(channels, lanes.count), 1


@inline
def _put(target: _Target, place: int, lane: int, values: Vector | None) -> None:
    if target is not None and values is not None:
        origin, bin_stride, channel_stride = target
        store(origin + place * bin_stride + lane * channel_stride, values)


@inline
def _close(sink: _Sink, corner: tuple[int, int, int], channels: int, bins: int, lanes: Lanes) -> None:
    if sink is not None:
        output, tile = sink
        if not has_vectors(output, lanes):
            to = at(output, corner[0], corner[1], corner[2])
            strides = pixel_stride(output), output.strides[1]
            copy_matrix(to, strides, tile, (maximum(channels, lanes.count), 1), bins, channels)


@inline
def _fill_box(sink: _Sink, row: int, channel: int, channels: int, value: Scalar) -> None:
    if sink is not None:
        output, tile = sink
        tile[0] = value
        strides, bins = (pixel_stride(output), output.strides[1]), output.shape[2] * output.shape[3]
        copy_matrix(at(output, row, channel), strides, tile, (0, 0), bins, channels)
