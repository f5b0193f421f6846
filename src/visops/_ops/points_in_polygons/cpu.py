"""Points in quadrilaterals on the CPU, with a quadrilateral in each lane."""

import math

from ..._engines.polygons.cpu.geometry import bounds_of, edge_of
from ..._engines.polygons.cpu.tables import Table, are_finite, from_row, new_table, read_rows
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Mask,
    Scalar,
    Task,
    View,
    at,
    inline,
    kernel,
    lanes_for,
    mask_bits,
    minimum,
    splat,
    store,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype

_POINTS, _POLYGONS = 256, 256
_THREAD_PAIRS = 1 << 14


def points_in_polygons(call: Call) -> Launch:
    (points, polygons), lanes = call.output.shape, lanes_for(geometry_dtype(call.points, call.polygons))
    items, threads = -(-points // _POINTS) * -(-polygons // _POLYGONS), 1 + points * max(polygons, 16) // _THREAD_PAIRS
    return _mark(items, call.output, call.points, call.polygons, lanes, threads=threads)


@kernel
def _mark(task: Task, output: View, points: View, polygons: View, lanes: Lanes) -> None:
    (height, width), table = output.shape, new_table(task, 8, _POLYGONS, lanes)
    across = (width + _POLYGONS - 1) // _POLYGONS
    for item in task:
        top, first = item // across * _POINTS, item % across * _POLYGONS
        count = minimum(_POLYGONS, width - first)
        read_rows(table, polygons, first, count, lanes)
        for column in range(0, count, lanes.count):
            some = from_row(table, column)
            (left, low, right, high), is_finite = bounds_of(some, lanes), are_finite(some, lanes)
            outside = where(is_finite, splat(lanes, 0), math.nan)
            for row in range(top, minimum(top + _POINTS, height)):
                x, y, marks = lanes.dtype(points[row, 0]), lanes.dtype(points[row, 1]), outside
                is_near = (left < x) & (right > x) & (low < y) & (high > y) & is_finite
                if mask_bits(is_near):
                    marks = where(is_near & _holds(some, x, y, lanes), 1, outside)
                store(at(output, row, first + column), marks, count - column)


@inline
def _holds(polygons: Table, x: Scalar, y: Scalar, lanes: Lanes) -> Mask:
    is_odd = is_on_edge = splat(lanes, 0) > 0
    for corner in range(4):
        x0, y0, x1, y1 = edge_of(polygons, corner, lanes)
        x0, y0, x1, y1 = x0 - x, y0 - y, x1 - x, y1 - y
        turn = x0 * y1 - x1 * y0
        is_odd = is_odd ^ (((y0 < 0) ^ (y1 < 0)) & ((y0 < 0) ^ (turn < 0)))
        is_on_edge = is_on_edge | ((turn == 0) & (x0 * x1 + y0 * y1 <= 0))
    return is_odd & ~is_on_edge
