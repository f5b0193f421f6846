"""The cells in a vector pass, and then their numbers from an open-addressing table, whose size follows the points."""

from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pointer,
    Task,
    Vector,
    View,
    at,
    cast,
    clear,
    fill,
    floor,
    inline,
    int32,
    int64,
    kernel,
    lanes_for,
    load,
    minimum,
    prefetch,
    scratch,
    store,
    where,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from .grid import Grid, grid_of

_RUN, _ITEM_POINTS = 256, 1 << 13
# 2^64 over the golden ratio, which spreads neighbouring keys evenly.
_SCRAMBLER = 0x9E3779B97F4A7C15 - 2**64


def dynamic_voxelization(call: Call) -> Launch:
    grid, lanes = grid_of(call.voxel_size, call.coors_range), lanes_for(call.points.dtype)
    return _list_cells(-(-len(call.points) // _ITEM_POINTS), call.output, call.points, grid, lanes)


def hard_voxelization(call: Call) -> Launch:
    grid, lanes = grid_of(call.voxel_size, call.coors_range), lanes_for(call.points.dtype)
    outputs = call.slots, call.coors, call.num_points, call.count.view(1)
    return _number(1, *outputs, call.points, grid, call.max_points, (4 * len(call.coors)).bit_length(), lanes)


def fill_voxels(call: Call) -> Launch:
    return _place(-(-len(call.points) // _ITEM_POINTS), clear(call.output).flatten(0, 1), call.points, call.slots)


@kernel
def _list_cells(task: Task, output: View[int], points: View, grid: Grid, lanes: Lanes) -> None:
    planes, cells = zeros(task, lanes.dtype, 3 * _RUN), scratch(task, int32, 3 * _RUN)
    for item in task:
        for first in range(item * _ITEM_POINTS, minimum((item + 1) * _ITEM_POINTS, points.shape[0]), _RUN):
            for i in range(_find_cells(cells, planes, points, first, grid, lanes)):
                _write_cell(at(output, first + i), cells + i)


@kernel
def _number(
    task: Task,
    slots: View[int],
    coors: View[int],
    sizes: View[int],
    count: View[int],
    points: View,
    grid: Grid,
    max_points: int,
    bits: int,
    lanes: Lanes,
) -> None:
    most, (width, height, _), last = coors.shape[0], grid.sides, (1 << bits) - 1
    planes, cells = zeros(task, lanes.dtype, 3 * _RUN), scratch(task, int32, 3 * _RUN)
    # The table holds a voxel's number plus one, or 0.
    table, keys, run_keys = zeros(task, int32, last + 1), scratch(task, int64, most + 1), scratch(task, int64, _RUN)
    for _ in task:
        voxels = 0
        fill(at(sizes), most, 0)
        for first in range(0, points.shape[0], _RUN):
            run = _find_cells(cells, planes, points, first, grid, lanes)
            for i in range(run):
                run_keys[i] = (cells[2 * _RUN + i] * height + cells[_RUN + i]) * width + cells[i]
                prefetch(table + (run_keys[i] * _SCRAMBLER >> 64 - bits & last))
            for i in range(run):
                slots[first + i], key = -1, run_keys[i]
                if key < 0:
                    continue
                # With the key in entry 0, an empty place ends the search as a match does, in one branch.
                keys[0], place = key, key * _SCRAMBLER >> 64 - bits & last
                while keys[table[place]] != key:
                    place = place + 1 & last
                if table[place] == 0 and voxels < most:
                    _write_cell(at(coors, voxels), cells + i)
                    voxels += 1
                    table[place], keys[voxels] = voxels, key
                voxel = table[place] - 1
                if voxel >= 0 and sizes[voxel] < max_points:
                    slots[first + i] = voxel * max_points + sizes[voxel]
                    sizes[voxel] += 1
        fill(at(coors, voxels), 3 * (most - voxels), 0)
        count[0] = voxels


@kernel
def _place(task: Task, rows: View, points: View, slots: View[int]) -> None:
    for item in task:
        for point in range(item * _ITEM_POINTS, minimum((item + 1) * _ITEM_POINTS, points.shape[0])):
            slot = slots[point]
            if 0 <= slot < rows.shape[0]:
                for column in range(rows.shape[1]):
                    at(rows, slot)[column] = points[point, column]


@inline
def _find_cells(cells: Pointer[int], planes: Pointer, points: View, first: int, grid: Grid, lanes: Lanes) -> int:
    """Fill three planes, of x, y and z, for a run of points, and return its length. A point outside gets -1 in all."""
    run = minimum(_RUN, points.shape[0] - first)
    for i in range(run):
        planes[i], planes[_RUN + i], planes[2 * _RUN + i] = (
            points[first + i, 0],
            points[first + i, 1],
            points[first + i, 2],
        )
    for i in range(0, run, lanes.count):
        x = _steps(load(planes + i, lanes), grid.low[0], grid.pitch[0], grid.sides[0])
        y = _steps(load(planes + _RUN + i, lanes), grid.low[1], grid.pitch[1], grid.sides[1])
        z = _steps(load(planes + 2 * _RUN + i, lanes), grid.low[2], grid.pitch[2], grid.sides[2])
        outside = (x | y | z) >> 31
        store(cells + i, x | outside)
        store(cells + _RUN + i, y | outside)
        store(cells + 2 * _RUN + i, z | outside)
    return run


@inline
def _steps(places: Vector, low: float, pitch: float, side: int) -> Vector:
    steps = floor((places - places.dtype(low)) / places.dtype(pitch))
    cells = cast(where((steps >= 0) & (steps <= 2**30), steps, -1), int32)
    return where(cells < int32(side), cells, -1)


@inline
def _write_cell(to: Pointer[int], cell: Pointer[int]) -> None:
    to[0], to[1], to[2] = cell[2 * _RUN], cell[_RUN], cell[0]
