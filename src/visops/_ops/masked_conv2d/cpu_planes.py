"""The masked convolution of an NCHW map with few filters, which would not repay transposing it.

A row of a window, four pixels of one plane, is repeated across a vector and meets that row of four filters. Each pixel
and filter has a lane to itself, so the lanes beyond the kernel or the map are simply left out at the end.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..._engines.convolution.cpu.tiles import Geometry, window_corner
from ..._runtime.cpu.language import (
    Lanes,
    Pointer,
    Task,
    View,
    at,
    fill,
    fma,
    inline,
    kernel,
    lanes_of,
    load,
    minimum,
    noinline,
    scratch,
    store,
    tiled,
)

_SIDE = 4  # The pixels in a strip, and the filters in a vector.
_LANES = _SIDE * _SIDE
_MOST_FILTERS = 8
_LEAST_CHANNELS = 16
_ITEM_POSITIONS = 128
# The rows under an item's windows, in this many planes, stay in the first-level cache.
_CHANNELS_AT_ONCE = 8


class _Strip(NamedTuple):
    """A row of a window."""

    start: int  # Its first pixel's offset in the map's first channel.
    sums: int  # Its position's offset in the sums.


def suits_planes(features: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    filters, channels, _, width = weight.shape
    if filters > _MOST_FILTERS or channels < max(_LEAST_CHANNELS, features.shape[1]):
        return False
    return width <= _SIDE and geometry.dilation[1] == 1 and features.is_contiguous()


def convolve_planes(
    output: Tensor, positions: Tensor, features: Tensor, geometry: Geometry, weight: Tensor, bias: Tensor | None
) -> None:
    size = max(min(_ITEM_POSITIONS, len(positions) // (2 * torch.get_num_threads())), 16)
    operands = output, positions, features, geometry, weight, weight.new_empty(0) if bias is None else bias
    _convolve(
        -(-len(positions) // size), *operands, size, lanes_of(weight.dtype, _SIDE), lanes_of(weight.dtype, _LANES)
    )


@kernel
def _convolve(
    task: Task,
    output: View,
    positions: View[int],
    features: View,
    geometry: Geometry,
    weight: View,
    bias: View,
    size: int,
    strip: Lanes,
    lanes: Lanes,
) -> None:
    filters, channels, kernel_height, _ = weight.shape
    packed = _pack(task, weight, lanes)
    corners, strips = scratch(task, (0, 0, 0), size), scratch(task, _Strip(0, 0), kernel_height * size)
    counts, sums = scratch(task, 0, kernel_height), scratch(task, lanes.dtype, size * _LANES)
    for item in task:
        count = minimum(size, positions.shape[0] - item * size)
        for i in range(count):
            corners[i] = window_corner(geometry, positions[item * size + i])
        for first in range(0, filters, _SIDE):
            fill(sums, count * _LANES, 0)
            weights = packed + first // _SIDE * kernel_height * channels * _LANES
            for u in range(kernel_height):
                row_weights = weights + u * channels * _LANES
                counts[u] = _list_strips(
                    strips + u * size, sums, features, row_weights, corners, count, u * geometry.dilation[0]
                )
            for channel in range(0, channels, _CHANNELS_AT_ONCE):
                planes = at(features, 0, channel), features.strides[1], minimum(_CHANNELS_AT_ONCE, channels - channel)
                for u in range(kernel_height):
                    _add_strips(
                        sums,
                        strips + u * size,
                        counts[u],
                        planes,
                        weights + (u * channels + channel) * _LANES,
                        strip,
                        lanes,
                    )
            for i in range(count):
                _write(output, positions[item * size + i], first, sums + i * _LANES, corners[i][2], geometry, bias)


@inline
def _pack(task: Task, weight: View, lanes: Lanes) -> Pointer:
    """For each four filters, kernel row and channel: a vector."""
    filters, channels, height, width = weight.shape
    size = (filters + _SIDE - 1) // _SIDE * height * channels * _LANES
    packed = scratch(task, lanes.dtype, size)
    fill(packed, size, 0)
    for number in range(filters):
        for u in range(height):
            to = packed + ((number // _SIDE * height + u) * channels * _LANES + number % _SIDE * _SIDE)
            for v in range(width):
                for channel in range(channels):
                    to[channel * _LANES + v] = weight[number, channel, u, v]
    return packed


@inline
def _list_strips(
    strips: Pointer[_Strip],
    sums: Pointer,
    features: View,
    weights: Pointer,
    corners: Pointer[tuple[int, int, int]],
    count: int,
    down: int,
) -> int:
    """List the windows' strips in one kernel row. The few that overhang an end of the plane are added here."""
    (_, channels, height, width), listed = features.shape, 0
    for i in range(count):
        image, y, left = corners[i][0], corners[i][1] + down, corners[i][2]
        if not 0 <= y < height or not -_SIDE < left < width:
            continue
        if 0 <= y * width + left <= height * width - _SIDE:
            strips[listed] = _Strip(image * features.strides[0] + y * width + left, i * _LANES)
            listed += 1
            continue
        for lane in range(_LANES):
            x, total = left + lane % _SIDE, sums.dtype(0)
            for channel in range(channels if 0 <= x < width else 0):
                total = fma(features[image, channel, y, x], weights[channel * _LANES + lane], total)
            sums[i * _LANES + lane] += total
    return listed


@noinline
def _add_strips(
    sums: Pointer,
    strips: Pointer[_Strip],
    count: int,
    planes: tuple[Pointer, int, int],
    weights: Pointer,
    strip: Lanes,
    lanes: Lanes,
) -> None:
    """Four strips share each load of weights. A last, short block repeats its last."""
    origin, stride, channels = planes
    for i in range(0, count, 4):
        s0, s1, s2, s3 = (
            strips[i],
            strips[minimum(i + 1, count - 1)],
            strips[minimum(i + 2, count - 1)],
            strips[minimum(i + 3, count - 1)],
        )
        a, b = load(sums + s0.sums, lanes), load(sums + s1.sums, lanes)
        c, d = load(sums + s2.sums, lanes), load(sums + s3.sums, lanes)
        for channel in range(channels):
            plane, row = origin + channel * stride, load(weights + channel * _LANES, lanes)
            a = fma(tiled(load(plane + s0.start, strip), lanes), row, a)
            b = fma(tiled(load(plane + s1.start, strip), lanes), row, b)
            c = fma(tiled(load(plane + s2.start, strip), lanes), row, c)
            d = fma(tiled(load(plane + s3.start, strip), lanes), row, d)
        store(sums + s0.sums, a)
        store(sums + s1.sums, b)
        store(sums + s2.sums, c)
        store(sums + s3.sums, d)


@inline
def _write(output: View, position: int, first: int, sums: Pointer, left: int, geometry: Geometry, bias: View) -> None:
    line, x = divmod(position, geometry.output[1])
    image, y = divmod(line, geometry.output[0])
    for number in range(first, minimum(first + _SIDE, output.shape[1])):
        total = bias[number] if bias.shape[0] else sums.dtype(0)
        for v in range(geometry.kernel[1]):
            if 0 <= left + v < geometry.input[1]:
                total += sums[(number - first) * _SIDE + v]
        output[image, number, y, x] = total
