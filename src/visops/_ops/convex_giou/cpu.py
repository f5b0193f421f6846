"""Convex GIoU on the CPU, with a row in each lane."""

import math

from ..._engines.polygons.cpu.geometry import edge_of, set_hull, sign_of, signed_area
from ..._engines.polygons.cpu.kinds import Kind, kind_of, shared_size
from ..._engines.polygons.cpu.tables import (
    Table,
    as_share,
    field,
    from_field,
    new_table,
    point,
    read_rows,
    set_field,
    set_point,
    write_rows,
)
from ..._engines.polygons.shapes import HULL_IOU, OUTLINE, POINT_SET, QUADRILATERAL, SIZE, Comparison
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Task,
    Vector,
    View,
    at,
    cast,
    inline,
    kernel,
    lanes_for,
    mask_bits,
    minimum,
    noinline,
    splat,
    store,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype

_THREAD_ROWS = 256


def convex_giou(call: Call) -> Launch:
    rows, lanes = len(call.giou), lanes_for(geometry_dtype(call.pointsets, call.polygons))
    operands = call.giou, call.slopes, call.pointsets, call.polygons, kind_of(POINT_SET), kind_of(QUADRILATERAL)
    return _giou(-(-rows // lanes.count), *operands, HULL_IOU, lanes, threads=1 + rows // _THREAD_ROWS)


@kernel
def _giou(
    task: Task,
    output: View,
    gradient: View,
    pointsets: View,
    polygons: View,
    hulls: Kind,
    quadrilaterals: Kind,
    comparison: Comparison,
    lanes: Lanes,
) -> None:
    a, b = new_table(task, comparison.first.fields, 1, lanes), new_table(task, comparison.second.fields, 1, lanes)
    both, around, slopes = new_table(task, 26, 1, lanes), new_table(task, 26, 1, lanes), new_table(task, 18, 1, lanes)
    points, corners, hull = Table(both.start, both.stride, 18), from_field(both, 18), from_field(a, OUTLINE)
    for item in task:
        first, count = item * lanes.count, minimum(lanes.count, output.shape[0] - item * lanes.count)
        read_rows(points, pointsets, first, count, lanes)
        read_rows(corners, polygons, first, count, lanes)
        hulls.describe(a, points, comparison, lanes)
        quadrilaterals.describe(b, corners, comparison, lanes)
        set_hull(around, both, lanes)
        shared, enclosed = shared_size(a, b, hulls, lanes), abs(signed_area(around, lanes))
        union = field(a, SIZE, lanes) + (field(b, SIZE, lanes) - shared)
        giou = shared / union - 1 + union / enclosed
        store(at(output, first), giou, count)

        by_union = 1 / enclosed - shared / union / union
        by_shared = where(shared > 0, 1 / union - by_union, 0) * sign_of(signed_area(corners, lanes))
        by_enclosed = -union / enclosed / enclosed
        for number in range(18):
            set_field(slopes, number, splat(lanes, 0))
        for corner in range(9):
            length, moment = _stretches_inside(hull, corner, corners, lanes)
            at_start, at_end = by_union * 0.5 + by_shared * (length - moment), by_union * 0.5 + by_shared * moment
            _add_edge(slopes, points, hull, corner, at_start, at_end)
        for corner in range(13):
            _add_edge(slopes, points, around, corner, by_enclosed * 0.5, by_enclosed * 0.5)
        for number in range(18):
            set_field(slopes, number, where(abs(giou) < math.inf, field(slopes, number, lanes), 0))
        write_rows(gradient, first, count, slopes)


@inline
def _stretches_inside(hull: Table, corner: int, quadrilateral: Table, lanes: Lanes) -> tuple[Vector, Vector]:
    """The share of an edge that lies inside, and that times its middle. Each side that it crosses leads in or out."""
    x, y, end_x, end_y = edge_of(hull, corner, lanes)
    dx, dy, length, moment = end_x - x, end_y - y, splat(lanes, 0), splat(lanes, 0)
    for number in range(4):
        x0, y0, x1, y1 = edge_of(quadrilateral, number, lanes)
        side0, side1 = dx * (y0 - y) - dy * (x0 - x), dx * (y1 - y) - dy * (x1 - x)
        along0, along1 = (x0 - x) * dx + (y0 - y) * dy, (x1 - x) * dx + (y1 - y) * dy
        way = cast(side0 > 0, lanes.dtype) - cast(side1 > 0, lanes.dtype)
        crossing = as_share((along0 + side0 / (side0 - side1) * (along1 - along0)) / (dx * dx + dy * dy))
        length, moment = length + way * (1 - crossing), moment + way * (1 - crossing * crossing)
    return length, moment * 0.5


@noinline
def _add_edge(slopes: Table, points: Table, hull: Table, corner: int, at_start: Vector, at_end: Vector) -> None:
    """Give an edge's normal, with a weight for each end, to the first point that lies there."""
    lanes = at_start.lanes
    x0, y0, x1, y1 = edge_of(hull, corner, lanes)
    for number in range(9 if mask_bits((x0 != x1) | (y0 != y1)) else 0):
        (x, y), (by_x, by_y) = point(points, number, lanes), point(slopes, number, lanes)
        is_start, is_end = (x == x0) & (y == y0), (x == x1) & (y == y1)
        weight = where(is_start, at_start, 0) + where(is_end, at_end, 0)
        set_point(slopes, number, by_x + weight * (y1 - y0), by_y + weight * (x0 - x1))
        at_start, at_end = where(is_start, 0, at_start), where(is_end, 0, at_end)
