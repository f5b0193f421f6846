"""Convolution as a matrix product over tiles of output positions, for any way of sampling the input.

The column matrix exists for one tile and one segment of channels at a time, so it stays in the second-level cache.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    BLOCK_ROWS,
    DType,
    Launch,
    Opaque,
    Pointer,
    Task,
    View,
    add_dot_products,
    at,
    copy_matrix,
    fill,
    flattened,
    inline,
    kernel,
    load,
    matmul,
    minimum,
    one_register,
    pack_panels,
    padded_width,
    scratch,
    store,
)
from ...._runtime.dispatch.schema import Call
from .filters import SEGMENT_CHANNELS, Segment, cut_channels, pack_filters, takes_dot_products
from .positions import as_rows, write_rows

_COLUMN_ELEMENTS = 1 << 16
_MOST_TILE_ROWS = 384
# The weight's gradient keeps a segment's sums for all filters in the cache, beside the columns.
_GRADIENT_SEGMENT_CHANNELS = 32
_LEAST_PART_FILTERS = 64


class Geometry(NamedTuple):
    """Each field is ``(height, width)``."""

    input: Sequence[int]
    output: Sequence[int]
    kernel: Sequence[int]
    padding: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]

    @staticmethod
    def of(call: Call, *sizes: Sequence[int]) -> "Geometry":
        """From the sizes of the input, the output and the kernel, and a call's settings."""
        return Geometry(*map(tuple, (*sizes, call.padding, call.stride, call.dilation)))


class Sampler(NamedTuple):
    """Where the columns come from. `begin` and `end` delimit a tile's rows."""

    start: Callable[[Task, Opaque, Geometry, int], Opaque]  # (task, source, geometry, most rows) -> state
    aim: Callable[[Opaque, Opaque, Geometry, int, int], None]  # (state, source, geometry, begin, end)
    # (state, source, geometry, begin, end, segment, to) fills (rows, taps, channels).
    sample: Callable[[Opaque, Opaque, Geometry, int, int, Segment, Pointer], None]
    source: Opaque
    point_groups: int = 1


class _Tiling(NamedTuple):
    positions: int
    rows: int
    geometry: Geometry
    segments: Sequence[Segment]
    groups: int


def convolve(
    output: Tensor,
    positions: Tensor | None,
    sampler: Sampler,
    geometry: Geometry,
    weight: Tensor,
    bias: Tensor | None,
    groups: int,
) -> Launch | None:
    """Write the convolution at `positions`, and nothing elsewhere."""
    count = output.numel() // output.shape[1] if positions is None else len(positions)
    if count == 0:
        return None
    sizes = geometry, count, weight.shape, groups, sampler.point_groups, torch.get_num_threads()
    segments, tiling, tiles = _divide(*sizes)
    packed = pack_filters(weight, groups, segments)
    offsets = weight.new_empty(0) if bias is None else bias
    return _convolve(tiles, output.flatten(2), positions, sampler, packed, offsets, tiling)


@functools.lru_cache(maxsize=256)
def _divide(
    geometry: Geometry, count: int, weight_shape: torch.Size, groups: int, point_groups: int, threads: int
) -> tuple[list[Segment], _Tiling, int]:
    """The segments, the kernel's settings and its items."""
    segments = cut_channels(weight_shape[1] * groups, groups, point_groups)
    # The tile's sums share the cache with its columns.
    most_rows = min(
        _tile_rows(geometry, segments[0].channels), max(2 * _COLUMN_ELEMENTS // (weight_shape[0] // groups), 48)
    )
    tiles = threads * -(-count // (most_rows * threads))
    tile_rows = BLOCK_ROWS * -(-count // (tiles * BLOCK_ROWS))
    return segments, flattened(_Tiling(count, tile_rows, geometry, segments, groups)), -(-count // tile_rows)


def weight_gradients(
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_output: Tensor,
    positions: Tensor | None,
    sampler: Sampler,
    geometry: Geometry,
    groups: int,
) -> Launch:
    """An item owns some filters' weights in a segment, and takes all tiles in order, whatever the threads."""
    channels, filters, threads = grad_weight.shape[1] * groups, len(grad_weight) // groups, torch.get_num_threads()
    most = _GRADIENT_SEGMENT_CHANNELS // (2 if channels < threads * _GRADIENT_SEGMENT_CHANNELS else 1)
    segments = cut_channels(channels, groups, sampler.point_groups, most)
    # Each part samples the columns anew.
    parts = max(min(-(-threads // len(segments)), filters // _LEAST_PART_FILTERS), 1)
    gradients = grad_weight.flatten(2), grad_bias, as_rows(grad_output, positions)
    tile_rows = min(_tile_rows(geometry, min(grad_weight.shape[1], _GRADIENT_SEGMENT_CHANNELS)), 128)
    return _weight_gradients(len(segments) * parts, *gradients, tile_rows, sampler, geometry, segments, groups, parts)


def _tile_rows(geometry: Geometry, channels: int) -> int:
    depth = geometry.kernel[0] * geometry.kernel[1] * channels
    return min(max(_COLUMN_ELEMENTS // depth, BLOCK_ROWS), _MOST_TILE_ROWS)


@inline
def window_corner(geometry: Geometry, position: int) -> tuple[int, int, int]:
    """An output position's image, and the input row and column under its first tap."""
    line, x = divmod(position, geometry.output[1])
    image, y = divmod(line, geometry.output[0])
    return image, y * geometry.stride[0] - geometry.padding[0], x * geometry.stride[1] - geometry.padding[1]


@inline
def _new_columns(task: Task, dtype: DType, rows: int, taps: int) -> Pointer:
    """A sampler may write one whole vector past the end."""
    return scratch(task, dtype, (rows * taps + 1) * SEGMENT_CHANNELS)


@kernel
def _convolve(
    task: Task, planes: View, positions: View[int] | None, sampler: Sampler, packed: View, bias: View, tiling: _Tiling
) -> None:
    count, tile_rows, geometry, segments, groups = tiling
    real, taps, filters = packed.dtype, geometry.kernel[0] * geometry.kernel[1], planes.shape[1] // groups
    width = padded_width(filters, real)
    state = sampler.start(task, sampler.source, geometry, tile_rows)
    columns, sums = _new_columns(task, real, tile_rows, taps), scratch(task, real, tile_rows * width)
    fill(sums, tile_rows * width, 0)
    for tile in task:
        begin, end = tile * tile_rows, minimum((tile + 1) * tile_rows, count)
        sampler.aim(state, sampler.source, geometry, begin, end)
        for number in range(packed.shape[0]):
            segment = segments[number]
            depth, first_filter = taps * segment.channels, segment.group * filters
            if segment.channel_in_group == 0:
                for column in range(filters):
                    sums[column] = bias[first_filter + column] if bias.shape[0] else real(0)
                copy_matrix(sums + width, (width, 1), sums, (0, 1), end - begin - 1, width)
            sampler.sample(state, sampler.source, geometry, begin, end, segment, columns)
            if takes_dot_products(filters, depth, real):
                add_dot_products(sums, width, columns, at(packed, number), end - begin, depth, filters)
            else:
                matmul(sums, columns, (depth, 1), at(packed, number), end - begin, depth, width, True)
            if number + 1 == packed.shape[0] or segments[number + 1].group != segment.group:
                write_rows(planes, first_filter, filters, sums, width, positions, (begin, end))


@kernel
def _weight_gradients(
    task: Task,
    grad_weight: View,
    grad_bias: View,
    grads: View,
    tile_rows: int,
    sampler: Sampler,
    geometry: Geometry,
    segments: Pointer[Segment],
    groups: int,
    parts: int,
) -> None:
    real, taps, count, per_group = grads.dtype, grad_weight.shape[2], grads.shape[0], grads.shape[1] // groups
    most = padded_width((per_group + parts - 1) // parts, real)
    state = sampler.start(task, sampler.source, geometry, tile_rows)
    columns, packed = _new_columns(task, real, tile_rows, taps), scratch(task, real, tile_rows * most)
    sums, bias_sums = scratch(task, real, taps * _GRADIENT_SEGMENT_CHANNELS * most), scratch(task, 0.0, most)
    for item in task:
        segment, skipped = segments[item // parts], item % parts * per_group // parts
        first_filter, filters = segment.group * per_group + skipped, (item % parts + 1) * per_group // parts - skipped
        depth, width = taps * segment.channels, padded_width(filters, real)
        owns_bias = segment.channel_in_group == 0
        fill(sums, depth * width, 0)
        fill(bias_sums, width, 0)
        for begin in range(0, count, tile_rows):
            end = minimum(begin + tile_rows, count)
            sampler.aim(state, sampler.source, geometry, begin, end)
            sampler.sample(state, sampler.source, geometry, begin, end, segment, columns)
            pack_panels(packed, end - begin, at(grads, begin, first_filter), grads.strides, 0, end - begin, filters)
            matmul(sums, columns, (1, depth), packed, depth, end - begin, width, True)
            for row in range(begin, end if owns_bias else begin):
                _add_row(bias_sums, at(grads, row, first_filter), filters)
        for tap in range(taps):
            to = at(grad_weight, first_filter, segment.channel_in_group, tap)
            of_tap = sums + tap * segment.channels * width
            copy_matrix(to, grad_weight.strides[:2], of_tap, (1, width), filters, segment.channels)
        for column in range(filters if owns_bias else 0):
            grad_bias[first_filter + column] = bias_sums[column]


@inline
def _add_row(sums: Pointer, row: Pointer, count: int) -> None:
    lanes = one_register(sums.dtype)
    for i in range(0, count, lanes.count):
        store(sums + i, load(sums + i, lanes) + load(row + i, lanes, count - i))
