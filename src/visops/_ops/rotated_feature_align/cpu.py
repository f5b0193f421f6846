"""Rotated feature alignment on the CPU. The points are placed once, and read as vectors of channels.

A channels-last map is read where it lies. Of any other, and of a gradient, an item takes a group of channels through a
slab that has them side by side. So it owns all that it adds to.
"""

import math
from collections.abc import Callable

from torch import Tensor

from ..._engines.roi.cpu.align import neighbours
from ..._engines.roi.cpu.boxes import scaled
from ..._engines.roi.cpu.parts import channel_lanes
from ..._runtime.cpu.language import (
    DType,
    Lanes,
    Launch,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    at,
    copy_matrix,
    fill,
    float32,
    fma,
    inline,
    kernel,
    load,
    maximum,
    minimum,
    pixel_stride,
    scratch,
    splat,
    store,
    subview,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, dense, geometry_dtype

# The pixels that are transposed at once.
_RUN = 128
_THREAD_ELEMENTS = 1 << 14
# The y of a point that is beyond the map. That of a box that is not finite is NaN.
_OUTSIDE = -1
_Taps = tuple[tuple[int, int, int, int], tuple[Scalar, Scalar, Scalar, Scalar]]


def rotated_feature_align(call: Call) -> Launch:
    (batch, channels, height, width), features = call.features.shape, dense(call.features)
    if features.stride(1) != 1 or call.output.stride(1) != 1:
        return _by_groups(_align_planes, call, features)
    operands = call.output, features, _points(call), channel_lanes(channels, features.dtype, 4)
    return _align_pixels(batch * -(-height * width // _RUN), *operands, threads=_threads(features))


def rotated_feature_align_backward(call: Call) -> Launch:
    return _by_groups(_spread_planes, call, dense(call.features))


def _by_groups(function: Callable[..., Launch], call: Call, features: Tensor) -> Launch:
    (batch, channels), lanes = features.shape[:2], channel_lanes(features.shape[1], features.dtype)
    return function(
        batch * -(-channels // lanes.count), call.output, features, _points(call), lanes, threads=_threads(features)
    )


def _threads(features: Tensor) -> int:
    return 1 + features.numel() // _THREAD_ELEMENTS


def _points(call: Call) -> Tensor:
    """``(N, H * W, points, 2)``: the y and x of each sample, moved onto the map."""
    batch, height, width, _ = call.boxes.shape
    points = workspace(TensorSpec((batch, height * width, call.points, 2), geometry_dtype(call.features, call.boxes)))
    _place(batch * height, points, call.boxes, call.spatial_scale, threads=_threads(points))
    return points


@kernel
def _place(task: Task, points: View, boxes: View, spatial_scale: float) -> None:
    real, (_, height, width, _) = points.dtype, boxes.shape
    scale = real(float32(spatial_scale))
    for item in task:
        for column in range(width):
            box = subview(boxes, item // height, item % height, column)
            to = at(points, item // height, item % height * width + column)
            y, x, w, h, angle = real(box[0]), real(box[1]), real(box[2]), real(box[3]), real(box[4])
            if math.isnan(0 * y + 0 * x + 0 * w + 0 * h + 0 * angle):
                to[0] = math.nan
                continue
            y, x, w, h = scaled(y, scale), scaled(x, scale), scaled(w, scale) * 0.5, scaled(h, scale) * 0.5
            _set_point(to, y, x, height, width)
            if points.shape[2] > 1:
                cos, sin = real(math.cos(float(angle))), real(math.sin(float(angle)))
                for corner in range(4):
                    u, v = -w if corner & 1 else w, -h if corner & 2 else h
                    _set_point(to + 2 + 2 * corner, y + (u * sin + v * cos), x + (u * cos - v * sin), height, width)


@inline
def _set_point(to: Pointer, y: Scalar, x: Scalar, height: int, width: int) -> None:
    to[0], to[1] = maximum(y, 0) if -1 <= y <= height and -1 <= x <= width else type(y)(_OUTSIDE), x


@inline
def _taps(point: Pointer, height: int, width: int, real: DType) -> _Taps:
    (top, bottom, dy), (left, right, dx) = neighbours(point[0], height), neighbours(point[1], width)
    pixels = top * width + left, top * width + right, bottom * width + left, bottom * width + right
    return pixels, (real((1 - dy) * (1 - dx)), real((1 - dy) * dx), real(dy * (1 - dx)), real(dy * dx))


@kernel
def _align_pixels(task: Task, output: View, features: View, points: View, lanes: Lanes) -> None:
    _, channels, height, width = features.shape
    runs = (height * width + _RUN - 1) // _RUN
    for item in task:
        image, first = item // runs, item % runs * _RUN
        to, count = at(output, image) + first * channels, minimum(_RUN, height * width - first)
        _align_run(to, at(features, image), subview(points, image), first, count, channels, (height, width), lanes)


@kernel
def _align_planes(task: Task, output: View, features: View, points: View, lanes: Lanes) -> None:
    (_, channels, height, width), depth = features.shape, lanes.count
    groups, pixels = (channels + depth - 1) // depth, height * width
    slab, tile = scratch(task, features.stored, pixels * depth), scratch(task, output.stored, _RUN * depth)
    for item in task:
        image, channel, skipped = _group(item, groups, channels, depth)
        copy_matrix(slab, (depth, 1), at(features, image, channel), _strides(features), pixels, depth)
        for first in range(0, pixels, _RUN):
            count = minimum(_RUN, pixels - first)
            to = at(output, image, channel + skipped) + first * pixel_stride(output)
            _align_run(tile, slab, subview(points, image), first, count, depth, (height, width), lanes)
            copy_matrix(to, _strides(output), tile + skipped, (depth, 1), count, depth - skipped)


@inline
def _align_run(
    to: Pointer, source: Pointer, points: View, first: int, count: int, depth: int, size: Pair, lanes: Lanes
) -> None:
    for pixel in range(first, first + count):
        own, is_finite = at(points, pixel), points[pixel, 0, 0] == points[pixel, 0, 0]
        for block in range(0, depth, lanes.count):
            channel = minimum(block, depth - lanes.count)
            total = load(source + pixel * depth + channel, lanes) if is_finite else splat(lanes, math.nan)
            for number in range(points.shape[1] if is_finite else 0):
                if own[2 * number] != _OUTSIDE:
                    pixels, weights = _taps(own + 2 * number, size[0], size[1], lanes.dtype)
                    for corner in range(4):
                        total = fma(load(source + pixels[corner] * depth + channel, lanes), weights[corner], total)
            store(to + (pixel - first) * depth + channel, total)


@kernel
def _spread_planes(task: Task, output: View, grads: View, points: View, lanes: Lanes) -> None:
    (_, channels, height, width), depth = grads.shape, lanes.count
    groups, pixels = (channels + depth - 1) // depth, height * width
    sums, tile = scratch(task, lanes.dtype, pixels * depth), scratch(task, grads.stored, _RUN * depth)
    for item in task:
        image, channel, skipped = _group(item, groups, channels, depth)
        fill(sums, pixels * depth, 0)
        for first in range(0, pixels, _RUN):
            count = minimum(_RUN, pixels - first)
            copy_matrix(
                tile, (depth, 1), at(grads, image, channel) + first * pixel_stride(grads), _strides(grads), count, depth
            )
            for pixel in range(first, first + count):
                own, grad = at(points, image, pixel), load(tile + (pixel - first) * depth, lanes)
                if own[0] == own[0]:
                    store(sums + pixel * depth, load(sums + pixel * depth, lanes) + grad)
                    _spread_points(sums, grad, own, points.shape[2], height, width)
        copy_matrix(
            at(output, image, channel + skipped), _strides(output), sums + skipped, (depth, 1), pixels, depth - skipped
        )


@inline
def _spread_points(sums: Pointer, grad: Vector, points: Pointer, count: int, height: int, width: int) -> None:
    for number in range(count):
        if points[2 * number] != _OUTSIDE:
            pixels, weights = _taps(points + 2 * number, height, width, grad.dtype)
            for corner in range(4):
                to = sums + pixels[corner] * grad.count
                store(to, fma(grad, weights[corner], load(to, grad.lanes)))


@inline
def _group(item: int, groups: int, channels: int, depth: int) -> tuple[int, int, int]:
    """Its image and first channel. The last group reaches back by so many channels, which are not its own."""
    channel = minimum(item % groups * depth, channels - depth)
    return item // groups, channel, item % groups * depth - channel


@inline
def _strides(feature_map: View) -> Pair:
    return pixel_stride(feature_map), feature_map.strides[1]
