"""The cells in a vector pass, and then their numbers from a hash table, whose size follows the points."""

from ..._engines.segments.cpu_keys import fetch_ahead, new_numbering, number_of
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
    lanes_of,
    load,
    minimum,
    scratch,
    store,
    where,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype
from .grid import Grid, grid_of

_RUN, _ITEM_POINTS = 256, 1 << 13


def dynamic_voxelization(call: Call) -> Launch:
    grid, lanes = grid_of(call.voxel_size, call.coors_range), lanes_for(call.points.dtype)
    return _list_cells(-(-len(call.points) // _ITEM_POINTS), call.output, call.points, grid, lanes)


def hard_voxelization(call: Call) -> Launch:
    grid, lanes = grid_of(call.voxel_size, call.coors_range), lanes_for(call.points.dtype)
    outputs = call.slots, call.coors, call.num_points, call.count.view(1)
    return _number(1, *outputs, call.points, grid, call.max_points, min(len(call.points), call.max_voxels), lanes)


def fill_voxels(call: Call) -> Launch:
    rows, lanes = clear(call.output).flatten(0, 1), lanes_of(sum_dtype(call.points.dtype), 4)
    return _place(-(-len(call.points) // _ITEM_POINTS), rows, call.points.contiguous(), call.slots, lanes)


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
    most: int,
    lanes: Lanes,
) -> None:
    rows, (width, height, _) = coors.shape[0], grid.sides
    planes, cells = zeros(task, lanes.dtype, 3 * _RUN), scratch(task, int32, 3 * _RUN)
    numbering, keys, slot_of, size_of = new_numbering(task, most), scratch(task, int64, _RUN), at(slots), at(sizes)
    for _ in task:
        voxels = 0
        fill(size_of, rows, 0)
        for first in range(0, points.shape[0], _RUN):
            run = _find_cells(cells, planes, points, first, grid, lanes)
            for i in range(run):
                keys[i] = (cells[2 * _RUN + i] * height + cells[_RUN + i]) * width + cells[i]
                fetch_ahead(numbering, keys[i])
            for i in range(run):
                voxel = number_of(numbering, keys[i], voxels, voxels == most) if keys[i] >= 0 else -1
                if voxel >= 0 and size_of[voxel] < max_points:
                    # Writing the cell each time costs less than asking whether the voxel is new.
                    _write_cell(at(coors) + 3 * voxel, cells + i)
                    slot_of[first + i], voxels = voxel * max_points + size_of[voxel], voxels + (voxel == voxels)
                    size_of[voxel] += 1
                else:
                    slot_of[first + i] = -1
        fill(at(coors, voxels), 3 * (rows - voxels), 0)
        count[0] = voxels


@kernel
def _place(task: Task, rows: View, points: View, slots: View[int], lanes: Lanes) -> None:
    columns = rows.shape[1]
    for item in task:
        for point in range(item * _ITEM_POINTS, minimum((item + 1) * _ITEM_POINTS, points.shape[0])):
            if 0 <= slots[point] < rows.shape[0]:
                for column in range(0, columns, lanes.count):
                    values = load(at(points, point) + column, lanes, columns - column)
                    store(at(rows, slots[point]) + column, values, columns - column)


@inline
def _find_cells(cells: Pointer[int], planes: Pointer, points: View, first: int, grid: Grid, lanes: Lanes) -> int:
    """Fill three planes, of x, y and z, for a run of points, and return its length. A point outside gets -1 in all."""
    run = minimum(_RUN, points.shape[0] - first)
    for i in range(run):
        planes[i] = points[first + i, 0]
        planes[_RUN + i] = points[first + i, 1]
        planes[2 * _RUN + i] = points[first + i, 2]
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
