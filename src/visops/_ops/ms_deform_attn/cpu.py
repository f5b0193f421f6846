"""Deformable attention on the CPU.

Queries go in blocks of one vector's length. A block's geometry is worked out with one query in each lane and left in a
small table, from which each query then reads pixels with one channel in each lane.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..._runtime import memory
from ..._runtime.cpu.language import (
    Lanes,
    Mask,
    Pointer,
    Task,
    Vector,
    View,
    at,
    cast,
    clear,
    copy_matrix,
    fill,
    floor,
    fma,
    inline,
    int32,
    int64,
    kernel,
    lanes_for,
    load,
    minimum,
    prefetch,
    scratch,
    splat,
    store,
    total,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype
from .levels import check_levels

_ITEM_QUERIES = 64
# From this many points per pixel, copying each head's pixels together pays: interleaved with the other heads', they
# fall into a fraction of the cache's sets.
_POINTS_TO_PACK = 4


class _Points(NamedTuple):
    """Where to sample, with one row of ``levels * per_level`` points for each image, query and head."""

    shapes: View[int]
    starts: View[int]
    locations: View
    weights: View
    per_level: int


def ms_deform_attn(call: Call) -> None:
    value, weights = call.value, call.weights
    check_levels(value, call.shapes, call.starts)
    batch, queries, heads = weights.shape[:3]
    points = _Points(call.shapes, call.starts, call.locations.flatten(3), weights.flatten(3), weights.shape[4])
    parts = -(-queries // _ITEM_QUERIES)
    by_head = call.output.unflatten(2, value.shape[2:])
    _attend(batch * heads * parts, by_head, _packed(value, points), points, parts, *_lanes(value, call.locations))


def ms_deform_attn_backward(call: Call) -> None:
    grad_value, value, shapes, starts = call.grad_value, call.value, call.shapes, call.starts
    check_levels(value, shapes, starts)
    batch, _, heads, levels, per_level = call.weights.shape
    points = _Points(shapes, starts, call.locations.flatten(3), call.weights.flatten(3), per_level)
    dtype = sum_dtype(value.dtype)
    in_place = grad_value.dtype == dtype and grad_value.is_contiguous() and not _is_crowded(value, points)
    sums = clear(grad_value if in_place else _head_major(value, dtype))
    # An item owns a head's gradient or, to feed more threads, one level of it. Each pixel's sum keeps its order.
    parts = levels if batch * heads < 2 * torch.get_num_threads() and _are_disjoint(shapes, starts) else 1
    gradients = sums, call.grad_locations.flatten(3), call.grad_weights.flatten(3)
    grads = call.grad_output.contiguous().unflatten(2, value.shape[2:])
    lanes = _lanes(value, call.locations)
    _differentiate(batch * heads * parts, gradients, grads, _packed(value, points), points, parts, *lanes)
    if not in_place:
        grad_value.copy_(sums)


def _lanes(value: Tensor, locations: Tensor) -> tuple[Lanes, Lanes]:
    """The vectors of queries and of channels."""
    return lanes_for(torch.promote_types(value.dtype, locations.dtype)), lanes_for(value.dtype, 2)


def _is_crowded(value: Tensor, points: _Points) -> bool:
    return points.weights.shape[1] * points.weights.shape[3] >= _POINTS_TO_PACK * value.shape[1]


def _head_major(like: Tensor, dtype: torch.dtype) -> Tensor:
    return memory.allocate(TensorSpec(like.shape, dtype, order=(0, 2, 1, 3)), like.device)


def _packed(value: Tensor, points: _Points) -> Tensor:
    """`value` with consecutive channels, in the layout that is quickest to sample."""
    if value.stride(3) == 1 and not _is_crowded(value, points):
        return value
    return _head_major(value, value.dtype).copy_(value)


def _are_disjoint(shapes: Tensor, starts: Tensor) -> bool:
    spans = sorted((start, start + h * w) for (h, w), start in zip(shapes.tolist(), starts.tolist(), strict=True))
    return all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


class _Block(NamedTuple):
    """Some queries of one image and head, and the run of their points to take."""

    image: int
    query: int
    head: int
    queries: int
    point: int
    points: int


class _Table(NamedTuple):
    """A block's geometry. Each field is a list of vectors, with one query in each lane."""

    locations: Pointer  # x and y of each point
    weights: Pointer  # one for each point
    pixels: Pointer[int]  # four for each point, -1 for a corner outside the level
    factors: Pointer  # four for each point: the corner's bilinear weight times the point's


# A query's pixels and factors in a table, and the step from one corner to the next.
_Corners = tuple[Pointer[int], Pointer, int]
# A head's first pixel, and the stride between pixels.
_Pixels = tuple[Pointer, int]


@kernel
def _attend(task: Task, output: View, value: View, points: _Points, parts: int, across: Lanes, lanes: Lanes) -> None:
    _, queries, heads, channels = output.shape
    count = points.weights.shape[3]
    table = _new_table(task, count, across, lanes)
    for item in task:
        image, head, first = item // parts // heads, item // parts % heads, item % parts * _ITEM_QUERIES
        for query in range(first, minimum(first + _ITEM_QUERIES, queries), across.count):
            block = _Block(image, query, head, minimum(queries - query, across.count), 0, count)
            _locate(table, points, block, across)
            for lane in range(block.queries):
                _prefetch_query(output, points, block, lane + across.count)
                corners = table.pixels + lane, table.factors + lane, across.count
                for channel in range(0, channels, lanes.count):
                    to, pixels = at(output, image, query + lane, head, channel), at(value, image, 0, head, channel)
                    if channel + lanes.count <= channels:
                        _gather(to, pixels, value.strides[1], corners, count, lanes, lanes.count)
                    else:
                        _gather(to, pixels, value.strides[1], corners, count, lanes, channels - channel)


@inline
def _gather(
    to: Pointer, pixels: Pointer, stride: int, corners: _Corners, points: int, lanes: Lanes, limit: int
) -> None:
    # One sum for each corner of a point, so that the additions do not wait for each other.
    first = second = third = fourth = splat(lanes, 0)
    for corner in range(0, 4 * points, 4):
        first = _add_corner(first, pixels, stride, corners, corner, limit)
        second = _add_corner(second, pixels, stride, corners, corner + 1, limit)
        third = _add_corner(third, pixels, stride, corners, corner + 2, limit)
        fourth = _add_corner(fourth, pixels, stride, corners, corner + 3, limit)
    store(to, (first + second) + (third + fourth), limit)


@inline
def _add_corner(sums: Vector, pixels: Pointer, stride: int, corners: _Corners, corner: int, limit: int) -> Vector:
    indices, factors, step = corners
    pixel = indices[corner * step]
    return sums if pixel < 0 else fma(load(pixels + pixel * stride, sums.lanes, limit), factors[corner * step], sums)


@kernel
def _differentiate(
    task: Task,
    gradients: tuple[View, View, View],
    grad_output: View,
    value: View,
    points: _Points,
    parts: int,
    across: Lanes,
    lanes: Lanes,
) -> None:
    grad_value, grad_locations, grad_weights = gradients
    _, queries, heads, channels = grad_output.shape
    count = points.weights.shape[3] // parts
    table = _new_table(task, count, across, lanes)
    dots = scratch(task, lanes.dtype, 4 * count * across.count)
    for item in task:
        image, head, point = item // parts // heads, item // parts % heads, item % parts * count
        for query in range(0, queries, across.count):
            block = _Block(image, query, head, minimum(queries - query, across.count), point, count)
            _locate(table, points, block, across)
            fill(dots, 4 * count * across.count, 0)
            for lane in range(block.queries):
                _prefetch_query(grad_output, points, block, lane + across.count)
                corners = table.pixels + lane, table.factors + lane, dots + lane, across.count
                for channel in range(0, channels, lanes.count):
                    sums = at(grad_value, image, 0, head, channel), grad_value.strides[1]
                    pixels = at(value, image, 0, head, channel), value.strides[1]
                    grads = at(grad_output, image, query + lane, head, channel)
                    if channel + lanes.count <= channels:
                        _scatter(sums, pixels, grads, corners, count, lanes, lanes.count)
                    else:
                        _scatter(sums, pixels, grads, corners, count, lanes, channels - channel)
            _differentiate_points(table, dots, points, block, across)
            _copy_out(grad_locations, table.locations, 2, block, across)
            _copy_out(grad_weights, table.weights, 1, block, across)


@inline
def _scatter(
    grad_value: _Pixels,
    value: _Pixels,
    grads: Pointer,
    corners: tuple[Pointer[int], Pointer, Pointer, int],
    points: int,
    lanes: Lanes,
    limit: int,
) -> None:
    """Add a query's gradient to each corner's, and its product with the corner's pixel to the corner's dot."""
    (sums, sums_stride), (pixels, stride), (indices, factors, dots, step) = grad_value, value, corners
    grad = load(grads, lanes, limit)
    for i in range(0, 4 * points * step, step):
        pixel = indices[i]
        if pixel >= 0:
            to = sums + pixel * sums_stride
            store(to, fma(grad, factors[i], load(to, lanes, limit)), limit)
            dots[i] += total(grad * load(pixels + pixel * stride, lanes, limit))


@inline
def _new_table(task: Task, points: int, across: Lanes, lanes: Lanes) -> _Table:
    size = points * across.count
    locations, weights = scratch(task, across.dtype, 2 * size), scratch(task, across.dtype, size)
    # A short block leaves its last lanes as they were.
    fill(locations, 2 * size, 0)
    fill(weights, size, 0)
    return _Table(locations, weights, scratch(task, int64, 4 * size), scratch(task, lanes.dtype, 4 * size))


@inline
def _prefetch_query(rows: View, points: _Points, block: _Block, lane: int) -> None:
    """One head's rows lie too far apart for the processor to foresee. Two cache lines hold one of the usual size."""
    image, query, head = block.image, block.query + lane, block.head
    prefetch(at(points.weights, image, query, head, block.point))
    for half in range(2):
        prefetch(at(points.locations, image, query, head, 2 * block.point + half * block.points))
        prefetch(at(rows, image, query, head, half * rows.shape[3] // 2))


@inline
def _copy_in(to: Pointer, source: View, per_point: int, block: _Block, across: Lanes) -> None:
    start = at(source, block.image, block.query, block.head, per_point * block.point)
    strides = source.strides[1], source.strides[3]
    copy_matrix(to, (1, across.count), start, strides, block.queries, per_point * block.points)


@inline
def _copy_out(to: View, source: Pointer, per_point: int, block: _Block, across: Lanes) -> None:
    start = at(to, block.image, block.query, block.head, per_point * block.point)
    strides = to.strides[1], to.strides[3]
    copy_matrix(start, strides, source, (1, across.count), block.queries, per_point * block.points)


@inline
def _axis(locations: Pointer, length: int, across: Lanes) -> tuple[Vector, Vector, Mask]:
    """The pixel before each point, the distance from it, and whether the point is within the level's reach."""
    extent = across.dtype(length)
    coordinate = load(locations, across) * extent - 0.5
    near = (coordinate > -1) & (coordinate < extent)
    coordinate = where(near, coordinate, 0)
    # Only AVX-512 converts floats to int64 in one instruction.
    return cast(cast(floor(coordinate), int32), int64), coordinate - floor(coordinate), near


@inline
def _locate(table: _Table, points: _Points, block: _Block, across: Lanes) -> None:
    _copy_in(table.locations, points.locations, 2, block, across)
    _copy_in(table.weights, points.weights, 1, block, across)
    step = across.count
    for point in range(block.points):
        level = (block.point + point) // points.per_level
        height, width = points.shapes[level, 0], points.shapes[level, 1]
        left, dx, near_x = _axis(table.locations + 2 * point * step, width, across)
        top, dy, near_y = _axis(table.locations + (2 * point + 1) * step, height, across)
        weight = load(table.weights + point * step, across)
        near, first = near_x & near_y, top * width + left + points.starts[level]
        upper, lower, has_left, has_right = near & (top >= 0), near & (top < height - 1), left >= 0, left < width - 1
        pixels, factors = table.pixels + 4 * point * step, table.factors + 4 * point * step
        store(pixels, where(upper & has_left, first, -1))
        store(pixels + step, where(upper & has_right, first + 1, -1))
        store(pixels + 2 * step, where(lower & has_left, first + width, -1))
        store(pixels + 3 * step, where(lower & has_right, first + (width + 1), -1))
        above, below = (1 - dy) * weight, dy * weight
        store(factors, above * (1 - dx))
        store(factors + step, above * dx)
        store(factors + 2 * step, below * (1 - dx))
        store(factors + 3 * step, below * dx)


@inline
def _differentiate_points(table: _Table, dots: Pointer, points: _Points, block: _Block, across: Lanes) -> None:
    """Replace the table's locations and weights with their gradients."""
    step = across.count
    for point in range(block.points):
        level = (block.point + point) // points.per_level
        height, width = points.shapes[level, 0], points.shapes[level, 1]
        xs, ys = table.locations + 2 * point * step, table.locations + (2 * point + 1) * step
        (_, dx, near_x), (_, dy, near_y) = _axis(xs, width, across), _axis(ys, height, across)
        corners = dots + 4 * point * step
        top_left, top_right = load(corners, across), load(corners + step, across)
        bottom_left, bottom_right = load(corners + 2 * step, across), load(corners + 3 * step, across)
        top, bottom = top_left * (1 - dx) + top_right * dx, bottom_left * (1 - dx) + bottom_right * dx
        x_slope = (top_right - top_left) * (1 - dy) + (bottom_right - bottom_left) * dy
        weight = where(near_x & near_y, load(table.weights + point * step, across), 0)
        store(xs, x_slope * weight * across.dtype(width))
        store(ys, (bottom - top) * weight * across.dtype(height))
        store(table.weights + point * step, top * (1 - dy) + bottom * dy)
