"""An order of a cloud in which points that follow each other lie close together.

A run of points is counting-sorted into the cells of a grid over its own bounds, in Z order, and so again is each cell
that holds too many. Far outliers and dense clusters thus cost one more pass, and equal points keep their order.
"""

import math
from typing import NamedTuple

from ...._runtime.cpu.language import (
    Lanes,
    Pointer,
    Scalar,
    Task,
    cast,
    copy_run,
    fill,
    inline,
    int32,
    int64,
    largest,
    load,
    maximum,
    minimum,
    noinline,
    prefetch,
    scratch,
    smallest,
    splat,
    store,
    trailing_zeros,
)

_MOST_AXES = 8
# A sorted run's points lie all over the cloud's memory.
AHEAD = 32
# A cell may hold this many points in any order.
_FEW = 16
_MOST_BITS = 16
# A longer run is first cut into pieces that fit the cache.
_LONG_RUN, _BITS_OF_LONG_RUNS = 1 << 17, 10


class _Axis(NamedTuple):
    """Halved, so that no difference overflows."""

    low: Scalar
    extent: Scalar
    # The bits of a cell's key that this axis gives.
    bits: int
    cells: int


class Sorter(NamedTuple):
    planes: Pointer
    stride: int
    axes: Pointer[_Axis]
    keys: Pointer[int]
    moved: Pointer[int]
    starts: Pointer[int]
    runs: Pointer[tuple[int, int]]


@inline
def new_sorter(task: Task, most_points: int, dimensions: int, lanes: Lanes) -> Sorter:
    stride = most_points + lanes.count
    return Sorter(
        scratch(task, lanes.dtype, minimum(dimensions, _MOST_AXES) * stride),
        stride,
        scratch(task, _Axis(lanes.dtype(0), lanes.dtype(0), int64(0), int64(0)), _MOST_AXES),
        scratch(task, int32, stride),
        scratch(task, int32, stride),
        scratch(task, int32, minimum(4 * most_points, 1 << _MOST_BITS) + 1),
        scratch(task, (int64(0), int64(0)), most_points // _FEW + 1),
    )


@noinline
def sort_by_place(
    sorter: Sorter, order: Pointer[int], count: int, points: Pointer, dimensions: int, lanes: Lanes
) -> None:
    """Rearrange some indices of finite points."""
    keys, starts, axes = sorter.keys, sorter.starts, minimum(dimensions, _MOST_AXES)
    sorter.runs[0], waiting = (int64(0), count), int64(count > _FEW)
    while waiting:
        waiting -= 1
        first, size = sorter.runs[waiting]
        run = order + first
        for i in range((size + lanes.count - 1) & -lanes.count):
            point = points + run[minimum(i, size - 1)] * dimensions
            prefetch(points + order[minimum(first + i + AHEAD, count - 1)] * dimensions)
            for axis in range(axes):
                sorter.planes[axis * sorter.stride + i] = point[axis]
        cells = _lay_grid(sorter, size, axes, lanes)
        if cells == 1:
            continue
        _find_keys(sorter, size, axes, lanes)
        fill(starts, cells, 0)
        for i in range(size):
            starts[keys[i]] += 1
        position = 0
        for cell in range(cells):
            members, starts[cell] = int64(starts[cell]), position
            if members > _FEW:
                sorter.runs[waiting] = first + position, members
                waiting += 1
            position += members
        for i in range(size):
            sorter.moved[starts[keys[i]]] = run[i]
            starts[keys[i]] += 1
        copy_run(run, sorter.moved, size)


@inline
def _lay_grid(sorter: Sorter, size: int, axes: int, lanes: Lanes) -> int:
    """Halve the cells along their longest side until they outnumber the points, and return how many there are."""
    grid = sorter.axes
    for axis in range(axes):
        low, high = splat(lanes, math.inf), splat(lanes, -math.inf)
        for i in range(0, size, lanes.count):
            values = load(sorter.planes + axis * sorter.stride + i, lanes)
            low, high = minimum(low, values), maximum(high, values)
        grid[axis] = _Axis(smallest(low) * 0.5, largest(high) * 0.5 - smallest(low) * 0.5, int64(0), int64(1))
    cells, most = 1, minimum(2 * size, 1 << (_MOST_BITS if size < _LONG_RUN else _BITS_OF_LONG_RUNS))
    while cells < most:
        cells *= 2
    bit = cells // 2
    while bit:
        longest = 0
        for axis in range(1, axes):
            if grid[axis].extent * grid[longest].cells > grid[longest].extent * grid[axis].cells:
                longest = axis
        along = grid[longest]
        if along.extent == 0:
            return 1
        grid[longest], bit = _Axis(along.low, along.extent, along.bits | bit, 2 * along.cells), bit // 2
    return cells


@inline
def _find_keys(sorter: Sorter, size: int, axes: int, lanes: Lanes) -> None:
    for i in range(0, size, lanes.count):
        keys = cast(splat(lanes, 0), int32)
        for axis in range(axes):
            low, extent, bits, cells = sorter.axes[axis]
            if bits:
                share = (load(sorter.planes + axis * sorter.stride + i, lanes) * 0.5 - low) / extent
                cell = minimum(cast(share * lanes.dtype(cells), int32), int32(cells - 1))
                while bits:
                    keys, cell, bits = keys | (cell & 1) << int32(trailing_zeros(bits)), cell >> 1, bits & bits - 1
        store(sorter.keys + i, keys)
