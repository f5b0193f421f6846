"""Deformable attention on the CPU."""

from itertools import pairwise
from typing import NamedTuple, cast

import torch
from torch import Tensor

from ..._runtime.cpu.language import (
    DType,
    Lanes,
    Pointer,
    Task,
    Vector,
    View,
    at,
    clear,
    copy_matrix,
    fill,
    fma,
    inline,
    kernel,
    lanes_for,
    load,
    minimum,
    new_room,
    prefetch,
    reserve,
    scratch,
    splat,
    store,
    total,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype
from .cpu_corners import Block, Points, copy_out, differentiate_points, locate, new_table, prefetch_query
from .levels import check_levels

_ITEM_QUERIES = 64
_ITEM_PIXELS = 128
# From this many points per pixel, copying each head's pixels together pays: interleaved with the other heads', they
# fall into a fraction of the cache's sets.
_POINTS_TO_PACK = 4


class _Part(NamedTuple):
    """Some of a head's points, and the range of pixels that only they reach."""

    point: int
    points: int
    first: int
    stop: int


class _Corners(NamedTuple):
    """One query's entries in a table."""

    pixels: Pointer[int]
    factors: Pointer
    size: int


class _Head(NamedTuple):
    """Some channels of a head's pixels."""

    origin: Pointer
    stride: int


def ms_deform_attn(call: Call) -> None:
    value, points, by_head = call.value, _points(call), call.output.unflatten(2, call.value.shape[2:])
    _attend(_items(by_head), by_head, _packed(value, points), points, *_lanes(value, call.locations))


def ms_deform_attn_backward(call: Call) -> None:
    value, points, lanes = call.value, _points(call), _lanes(call.value, call.locations)
    grads = call.grad_output.contiguous().unflatten(2, value.shape[2:])
    gradients = call.grad_locations.flatten(3), call.grad_weights.flatten(3)
    _point_gradients(_items(grads), *gradients, grads, _packed(value, points), points, *lanes)
    if call.grad_value.numel():
        _value_gradient(call.grad_value, grads, points, call, lanes)


def _points(call: Call) -> Points:
    check_levels(call.value, call.shapes, call.starts)
    rows = call.locations.flatten(3), call.weights.flatten(3)
    index = torch.int32 if call.value.shape[1] < 1 << 30 else torch.int64
    return Points(call.shapes, call.starts, *rows, call.weights.shape[4], cast(DType[int], index))


def _items(by_head: Tensor) -> int:
    batch, queries, heads, _ = by_head.shape
    return batch * heads * -(-queries // _ITEM_QUERIES)


def _lanes(value: Tensor, locations: Tensor) -> tuple[Lanes, Lanes]:
    """The vectors of queries and of channels. A part of a vector is slow, so the latter should divide a head."""
    options = [lanes_for(value.dtype, registers) for registers in (4, 2, 1)]
    channels = next((lanes for lanes in options if value.shape[3] % lanes.count == 0), options[1])
    return lanes_for(torch.promote_types(value.dtype, locations.dtype)), channels


def _is_crowded(value: Tensor, points: Points) -> bool:
    return points.weights.shape[1] * points.weights.shape[3] >= _POINTS_TO_PACK * value.shape[1]


def _packed(value: Tensor, points: Points) -> Tensor:
    """`value` with consecutive channels, in the layout that is quickest to sample."""
    if value.stride(3) == 1 and not _is_crowded(value, points):
        return value
    packed = workspace(TensorSpec(value.shape, value.dtype, order=(0, 2, 1, 3)))
    _copy_pixels(len(value) * -(-value.shape[1] // _ITEM_PIXELS), packed, value)
    return packed


def _value_gradient(grad_value: Tensor, grads: Tensor, points: Points, call: Call, lanes: tuple[Lanes, Lanes]) -> None:
    """An item owns a head's gradient or, to feed more threads, one level and some channels of it."""
    (batch, pixels, heads, channels), threads = grad_value.shape, torch.get_num_threads()
    parts = [_Part(0, points.weights.shape[3], 0, pixels)]
    if batch * heads < 2 * threads:
        parts = _by_level(call.shapes.tolist(), call.starts.tolist(), points.per_level, pixels) or parts
    across, by_channels = lanes
    width = channels
    if batch * heads * len(parts) < threads and channels % (2 * lanes_for(grads.dtype).count) == 0:
        width = channels // 2
        by_channels = _lanes(grad_value[..., :width], call.locations)[1]
    summable = grad_value.dtype == sum_dtype(grad_value.dtype) and grad_value.stride(3) == 1
    in_place = clear(grad_value) if summable and not _is_crowded(grad_value, points) else None
    items = batch * heads * len(parts) * (channels // width)
    _scatter(items, grad_value, in_place, grads, points, parts, len(parts), width, across, by_channels)


def _by_level(shapes: list[list[int]], starts: list[int], per_level: int, pixels: int) -> list[_Part]:
    """A part for each level, with any gaps beside it. Levels that overlap cannot be parted."""
    levels = sorted(range(len(starts)), key=starts.__getitem__)
    if any(starts[a] + shapes[a][0] * shapes[a][1] > starts[b] for a, b in pairwise(levels)):
        return []
    edges = [0, *(starts[level] for level in levels[1:]), pixels]
    return [_Part(level * per_level, per_level, *edges[i : i + 2]) for i, level in enumerate(levels)]


@kernel
def _copy_pixels(task: Task, to: View, source: View) -> None:
    _, pixels, heads, channels = to.shape
    parts = (pixels + _ITEM_PIXELS - 1) // _ITEM_PIXELS
    for item in task:
        image, first = item // parts, item % parts * _ITEM_PIXELS
        for pixel in range(first, minimum(first + _ITEM_PIXELS, pixels)):
            copy_matrix(
                at(to, image, pixel), to.strides[2:], at(source, image, pixel), source.strides[2:], heads, channels
            )


@inline
def _queries_of(item: int, by_head: View) -> tuple[int, int, int, int]:
    """An item's image and head, and its range of queries."""
    _, queries, heads, _ = by_head.shape
    parts = (queries + _ITEM_QUERIES - 1) // _ITEM_QUERIES
    first = item % parts * _ITEM_QUERIES
    return item // parts // heads, item // parts % heads, first, minimum(first + _ITEM_QUERIES, queries)


@kernel
def _attend(task: Task, output: View, value: View, points: Points, across: Lanes, lanes: Lanes) -> None:
    channels, count = output.shape[3], points.weights.shape[3]
    table = new_table(task, points, across, lanes)
    for item in task:
        image, head, first, stop = _queries_of(item, output)
        for query in range(first, stop, across.count):
            block = Block(image, query, head, minimum(stop - query, across.count), 0, count)
            locate(table, points, block, across)
            for lane in range(block.queries):
                prefetch_query(output, points, block, lane + across.count)
                corners = _Corners(table.pixels + lane, table.factors + lane, 4 * count)
                for channel in range(0, channels, lanes.count):
                    to = at(output, image, query + lane, head, channel)
                    pixels = _Head(at(value, image, 0, head, channel), value.strides[1])
                    if channel + lanes.count <= channels:
                        store(to, _gather(pixels, corners, across, lanes, lanes.count))
                    else:
                        store(to, _gather(pixels, corners, across, lanes, channels - channel), channels - channel)


@inline
def _gather(pixels: _Head, corners: _Corners, across: Lanes, lanes: Lanes, limit: int) -> Vector:
    # Two sums, so that the additions do not wait for each other.
    even = odd = splat(lanes, 0)
    for i in range(0, corners.size * across.count, 2 * across.count):
        even = _add_corner(even, pixels, corners, i, limit)
        odd = _add_corner(odd, pixels, corners, i + across.count, limit)
    return even + odd


@inline
def _add_corner(sums: Vector, pixels: _Head, corners: _Corners, i: int, limit: int) -> Vector:
    _prefetch_next(pixels, corners, i, sums.lanes)
    if corners.pixels[i] < 0:
        return sums
    return fma(load(pixels.origin + corners.pixels[i] * pixels.stride, sums.lanes, limit), corners.factors[i], sums)


@inline
def _prefetch_next(pixels: _Head, corners: _Corners, i: int, lanes: Lanes) -> None:
    """The same corner of the next query."""
    prefetch(pixels.origin + corners.pixels[i + 1] * pixels.stride, lanes)


@kernel
def _point_gradients(
    task: Task,
    grad_locations: View,
    grad_weights: View,
    grads: View,
    value: View,
    points: Points,
    across: Lanes,
    lanes: Lanes,
) -> None:
    channels, count = grads.shape[3], points.weights.shape[3]
    table = new_table(task, points, across, lanes)
    dots = scratch(task, lanes.dtype, 4 * count * across.count)
    for item in task:
        image, head, first, stop = _queries_of(item, grads)
        for query in range(first, stop, across.count):
            block = Block(image, query, head, minimum(stop - query, across.count), 0, count)
            locate(table, points, block, across)
            fill(dots, 4 * count * across.count, 0)
            for lane in range(block.queries):
                prefetch_query(grads, points, block, lane + across.count)
                corners = _Corners(table.pixels + lane, table.factors + lane, 4 * count)
                for channel in range(0, channels, lanes.count):
                    grad = at(grads, image, query + lane, head, channel)
                    pixels = _Head(at(value, image, 0, head, channel), value.strides[1])
                    if channel + lanes.count <= channels:
                        _add_dots(dots + lane, grad, pixels, corners, across, lanes, lanes.count)
                    else:
                        _add_dots(dots + lane, grad, pixels, corners, across, lanes, channels - channel)
            differentiate_points(table, dots, points, block, across)
            copy_out(grad_locations, table.locations, 2, block, across)
            copy_out(grad_weights, table.weights, 1, block, across)


@inline
def _add_dots(
    dots: Pointer, grad: Pointer, pixels: _Head, corners: _Corners, across: Lanes, lanes: Lanes, limit: int
) -> None:
    incoming = load(grad, lanes, limit)
    for i in range(0, corners.size * across.count, across.count):
        _prefetch_next(pixels, corners, i, lanes)
        if corners.pixels[i] >= 0:
            dots[i] += total(incoming * load(pixels.origin + corners.pixels[i] * pixels.stride, lanes, limit))


@kernel
def _scatter(
    task: Task,
    grad_value: View,
    in_place: View | None,
    grads: View,
    points: Points,
    parts: Pointer[_Part],
    part_count: int,
    width: int,
    across: Lanes,
    lanes: Lanes,
) -> None:
    """Each pixel's sum takes the queries in order, however the work is divided."""
    _, queries, heads, channels = grads.shape
    table, slab = new_table(task, points, across, lanes), new_room(task, lanes.dtype)
    for item in task:
        rest, first_channel = item // (channels // width), item % (channels // width) * width
        image, head = rest // part_count // heads, rest // part_count % heads
        point, count, first, stop = parts[rest % part_count]
        if in_place is None:
            sums, stride = reserve(task, slab, (stop - first) * width) + -first * width, width
            fill(sums + first * width, (stop - first) * width, 0)
        else:
            sums, stride = at(in_place, image, 0, head, first_channel), in_place.strides[1]
        for query in range(0, queries, across.count):
            block = Block(image, query, head, minimum(queries - query, across.count), point, count)
            locate(table, points, block, across)
            for lane in range(block.queries):
                prefetch_query(grads, points, block, lane + across.count)
                corners = _Corners(table.pixels + lane, table.factors + lane, 4 * count)
                for channel in range(0, width, lanes.count):
                    grad = at(grads, image, query + lane, head, first_channel + channel)
                    if channel + lanes.count <= width:
                        _add_shares(_Head(sums + channel, stride), grad, corners, across, lanes, lanes.count)
                    else:
                        _add_shares(_Head(sums + channel, stride), grad, corners, across, lanes, width - channel)
        if in_place is None:
            to, strides = (
                at(grad_value, image, first, head, first_channel),
                (grad_value.strides[1], grad_value.strides[3]),
            )
            copy_matrix(to, strides, sums + first * width, (width, 1), stop - first, width)


@inline
def _add_shares(sums: _Head, grad: Pointer, corners: _Corners, across: Lanes, lanes: Lanes, limit: int) -> None:
    incoming = load(grad, lanes, limit)
    for i in range(0, corners.size * across.count, across.count):
        _prefetch_next(sums, corners, i, lanes)
        if corners.pixels[i] >= 0:
            to = sums.origin + corners.pixels[i] * sums.stride
            store(to, fma(incoming, corners.factors[i], load(to, lanes, limit)), limit)
