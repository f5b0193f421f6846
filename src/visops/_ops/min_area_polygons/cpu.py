"""The smallest rectangles on the CPU, with a point set in each lane."""

import math

from ..._engines.polygons.cpu.geometry import edge_of, set_hull
from ..._engines.polygons.cpu.tables import (
    Table,
    are_finite,
    epsilon,
    new_table,
    point,
    read_rows,
    set_point,
    write_rows,
)
from ..._engines.polygons.shapes import TINY
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Task,
    Vector,
    View,
    inline,
    kernel,
    lanes_for,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)
from ..._runtime.dispatch.schema import Call
from .op import TIE

_THREAD_ROWS = 512
_LEAST_LENGTH = TINY**0.5


def min_area_polygons(call: Call) -> Launch:
    rows, lanes = len(call.output), lanes_for(call.pointsets.dtype)
    return _enclose(-(-rows // lanes.count), call.output, call.pointsets, lanes, threads=1 + rows // _THREAD_ROWS)


@kernel
def _enclose(task: Task, output: View, pointsets: View, lanes: Lanes) -> None:
    points, hull, corners = new_table(task, 18, 1, lanes), new_table(task, 18, 1, lanes), new_table(task, 8, 1, lanes)
    directions, areas = new_table(task, 18, 1, lanes), new_table(task, 18, 1, lanes)
    for item in task:
        first, count = item * lanes.count, minimum(lanes.count, output.shape[0] - item * lanes.count)
        read_rows(points, pointsets, first, count, lanes)
        set_hull(hull, points, lanes)
        least = splat(lanes, math.inf)
        for edge in range(9):
            run, rise = _in_first_quadrant(hull, edge, lanes)
            length = sqrt(run * run + rise * rise)
            is_edge = length > _LEAST_LENGTH
            cos, sin = where(is_edge, run / length, 1), where(is_edge, rise / length, 0)
            u0, u1, v0, v1 = _ranges(points, cos, sin)
            area, sides = where(is_edge, (u1 - u0) * (v1 - v0), math.inf), (u1 - u0) + (v1 - v0)
            set_point(directions, edge, cos, sin)
            set_point(areas, edge, area, TIE * epsilon(lanes) * (sides * sides))
            least = minimum(least, area)
        for edge in range(8, -1, -1):
            (area, tie), (edge_cos, edge_sin) = point(areas, edge, lanes), point(directions, edge, lanes)
            cos, sin = where(area - tie <= least, edge_cos, cos), where(area - tie <= least, edge_sin, sin)

        (x, y), (u0, u1, v0, v1) = point(points, 0, lanes), _ranges(points, cos, sin)
        cos = where(are_finite(points, lanes), cos, math.nan)
        for corner in range(4):
            u, v = u0 if 0 < corner < 3 else u1, v0 if corner < 2 else v1
            set_point(corners, corner, x + (u * cos - v * sin), y + (u * sin + v * cos))
        write_rows(output, first, count, corners)


@inline
def _in_first_quadrant(hull: Table, edge: int, lanes: Lanes) -> tuple[Vector, Vector]:
    """An edge's run and rise, after some quarter turns."""
    x0, y0, x1, y1 = edge_of(hull, edge, lanes)
    dx, dy = x1 - x0, y1 - y0
    keeps_axes = ((dx > 0) & (dy >= 0)) | ((dx < 0) & (dy <= 0))
    return abs(where(keeps_axes, dx, dy)), abs(where(keeps_axes, dy, dx))


@inline
def _ranges(points: Table, cos: Vector, sin: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """How far the points reach from the first, along a direction and across it."""
    first_x, first_y = point(points, 0, cos.lanes)
    u0 = u1 = v0 = v1 = splat(cos.lanes, 0)
    for number in range(1, 9):
        x, y = point(points, number, cos.lanes)
        u, v = (x - first_x) * cos + (y - first_y) * sin, (y - first_y) * cos - (x - first_x) * sin
        u0, u1, v0, v1 = minimum(u0, u), maximum(u1, u), minimum(v0, v), maximum(v1, v)
    return u0, u1, v0, v1
