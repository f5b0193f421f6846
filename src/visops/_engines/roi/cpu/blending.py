"""Weighted sums of rows and of columns. A separable box takes one pass of each.

Four vectors are summed at once: they share each tap's loads and branches, and do not wait for one another.
"""

from typing import NamedTuple

import torch

from ...._runtime.cpu.language import (
    Lanes,
    Pointer,
    Vector,
    fma,
    inline,
    lanes_for,
    lanes_of,
    load,
    minimum,
    noinline,
    splat,
    store,
    stream,
)
from .reading import AT_ONCE, Pixels, flat, row_of
from .taps import Axis

# A longer row would make a strip that is large beside the map.
_LONGEST_STRIP = 1 << 20
_Rows = tuple[Pointer, Pointer, Pointer, Pointer]


class Grid(NamedTuple):
    """Rows and columns of cells whose channels lie side by side."""

    origin: Pointer
    row_stride: int
    column_stride: int
    streams: bool  # Whether stores go past the caches.


def along_rows(lanes: Lanes, dtype: torch.dtype) -> Lanes:
    """The long vectors that run along a row of a map, over pixels and channels alike."""
    return lanes_of(dtype, AT_ONCE * max(lanes.count, lanes_for(dtype).count))


@inline
def cell(grid: Grid, row: int, column: int) -> Pointer:
    return grid.origin + row * grid.row_stride + column * grid.column_stride


@inline
def from_row(grid: Grid, row: int) -> Grid:
    return Grid(cell(grid, row, 0), grid.row_stride, grid.column_stride, grid.streams)


@inline
def suits_two_passes(length: int, columns: Axis, channels: int) -> bool:
    """Whether the taps read enough of a strip of this length. The few samples of a huge box do not."""
    return length <= minimum(2 * columns.starts[columns.lists] * channels, _LONGEST_STRIP)


@inline
def blend_lines(to: Pointer, lines: Pixels, axis: Axis, number: int, length: int, along: Lanes, streams: bool) -> None:
    """Set `length` elements, at least one vector, to the sum of the rows in one list."""
    for block in range(0, length, along.count):
        start = minimum(block, length - along.count)
        sums = splat(along, 0)
        for tap in range(axis.starts[number], axis.starts[number + 1]):
            line, weight = axis.taps[tap]
            sums = fma(load(row_of(lines, line) + start, along), along.dtype(weight), sums)
        put(to + start, sums, streams)


@inline
def blend_columns(to: Grid, source: Grid, rows: int, axis: Axis, channels: int, lanes: Lanes, along: Lanes) -> None:
    """Set column ``j`` of some rows to the sum of the source's columns in list ``j``."""
    if channels >= along.count:
        for row in range(rows):
            columns = flat(cell(source, row, 0), source.column_stride, 0)
            for j in range(axis.lists):
                blend_lines(cell(to, row, j), columns, axis, j, channels, along, to.streams)
        return
    for block in range(0, channels, lanes.count):
        channel = minimum(block, channels - lanes.count)
        for row in range(0, rows, AT_ONCE):
            reads, writes = _four_rows(source, row, rows, channel), _four_rows(to, row, rows, channel)
            _blend_four(writes, to.column_stride, reads, source.column_stride, axis, lanes)


@inline
def _four_rows(grid: Grid, row: int, rows: int, channel: int) -> _Rows:
    """Those that would pass the last row repeat it."""
    first, spare, stride = cell(grid, row, 0) + channel, rows - 1 - row, grid.row_stride
    return (
        first,
        first + minimum(spare, 1) * stride,
        first + minimum(spare, 2) * stride,
        first + minimum(spare, 3) * stride,
    )


@noinline
def _blend_four(to: _Rows, to_stride: int, source: _Rows, stride: int, axis: Axis, lanes: Lanes) -> None:
    for j in range(axis.lists):
        a = b = c = d = splat(lanes, 0)
        for tap in range(axis.starts[j], axis.starts[j + 1]):
            x, weight = axis.taps[tap].pixel * stride, lanes.dtype(axis.taps[tap].weight)
            a, b = fma(load(source[0] + x, lanes), weight, a), fma(load(source[1] + x, lanes), weight, b)
            c, d = fma(load(source[2] + x, lanes), weight, c), fma(load(source[3] + x, lanes), weight, d)
        store(to[0] + j * to_stride, a)
        store(to[1] + j * to_stride, b)
        store(to[2] + j * to_stride, c)
        store(to[3] + j * to_stride, d)


@inline
def put(to: Pointer, values: Vector, streams: bool) -> None:
    if streams:
        stream(to, values)
    else:
        store(to, values)
