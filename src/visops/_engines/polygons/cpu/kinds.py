"""Each kind of shape as two hooks, which work on one vector of a table's rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...._runtime.cpu.language import Lanes, Mask, Vector, View, inline, maximum, minimum, noinline, sin_cos, where
from ..shapes import AREA, IOU, OUTLINE, POINT_SET, SIZE, SOLID, Comparison, Shape, is_polygon
from .geometry import bounds_of, copy_fields, polygons_shared, rectangles_in, rectangles_shared, set_hull, signed_area
from .tables import (
    Table,
    are_finite,
    epsilon,
    field,
    from_field,
    from_row,
    point,
    read_rows,
    set_field,
    set_point,
)

_SOLID_FIELDS, _SOLID_COORDINATES = SOLID.fields, SOLID.coordinates


class Kind(NamedTuple):
    """``describe(to, rows, comparison, lanes)`` sets all fields. ``shared(a, b, lanes)`` reads only the outlines."""

    describe: Callable[[Table, Table, Comparison, Lanes], None]
    shared: Callable[[Table, Table, Lanes], Vector]


def kind_of(shape: Shape) -> Kind:
    if is_polygon(shape):
        return Kind(_describe_hulls if shape == POINT_SET else _describe_quadrilaterals, polygons_shared)
    return Kind(_describe_boxes, _boxes_shared)


@inline
def describe_rows(
    to: Table, room: Table, rows: View, first: int, count: int, kind: Kind, comparison: Comparison, lanes: Lanes
) -> None:
    """Describe some rows of a tensor, by way of a table that has room for their coordinates."""
    read_rows(room, rows, first, count, lanes)
    for row in range(0, count, lanes.count):
        kind.describe(from_row(to, row), from_row(room, row), comparison, lanes)


@inline
def shared_size(a: Table, b: Table, kind: Kind, lanes: Lanes) -> Vector:
    """NaN if either shape is not finite."""
    a_size, b_size = field(a, SIZE, lanes), field(b, SIZE, lanes)
    shared = kind.shared(from_field(a, OUTLINE), from_field(b, OUTLINE), lanes)
    return minimum(maximum(shared, 0), minimum(a_size, b_size)) + 0 * (a_size + b_size)


@inline
def ratio(a: Table, b: Table, kind: Kind, comparison: Comparison, lanes: Lanes) -> Vector:
    shared, divisor = shared_size(a, b, kind, lanes), field(a, SIZE, lanes)
    if comparison.mode == AREA:
        return shared
    if comparison.mode == IOU:
        divisor += field(b, SIZE, lanes) - shared
    return shared / maximum(divisor, lanes.dtype(comparison.least_divisor))


@noinline
def _describe_boxes(to: Table, rows: Table, comparison: Comparison, lanes: Lanes) -> None:
    sides, outline = 2 + (rows.fields == _SOLID_COORDINATES), from_field(to, OUTLINE)
    (x, y), (w, h) = point(rows, 0, lanes), point(from_field(rows, sides), 0, lanes)
    angle, area = field(rows, rows.fields - 1, lanes), _unless_empty(w * h, comparison)
    set_point(outline, 0, x, y)
    set_point(outline, 1, w, h)
    set_point(outline, 2, angle, angle)
    if to.fields == _SOLID_FIELDS:
        set_point(outline, 3, field(rows, 2, lanes), field(rows, 5, lanes))
        area *= maximum(field(rows, 5, lanes), 0)
    is_finite, p, q = are_finite(outline, lanes), abs(w) * 0.5, abs(h) * 0.5
    sin, cos = sin_cos(where(is_finite, angle, 0))
    set_point(outline, 1, p, q)
    set_point(outline, 2, cos, sin * lanes.dtype(comparison.turn))
    # Rounding must not shrink the bounds.
    across, down, slack = abs(cos) * p + abs(sin) * q, abs(sin) * p + abs(cos) * q, 2 * epsilon(lanes)
    across, down = across + slack * (abs(x) + across), down + slack * (abs(y) + down)
    _set_bounds_and_size(to, (x - across, y - down, x + across, y + down), area, is_finite, comparison)


@noinline
def _boxes_shared(a: Table, b: Table, lanes: Lanes) -> Vector:
    area = rectangles_shared(rectangles_in(a, lanes), rectangles_in(b, lanes))
    return area * common_height(a, b, lanes) if a.fields == _SOLID_FIELDS - OUTLINE else area


@inline
def common_height(a: Table, b: Table, lanes: Lanes) -> Vector:
    """Of two solids' outlines."""
    (a_z, a_height), (b_z, b_height) = point(a, 3, lanes), point(b, 3, lanes)
    return maximum(minimum((a_height + b_height) * 0.5 - abs(a_z - b_z), minimum(a_height, b_height)), 0)


@noinline
def _describe_quadrilaterals(to: Table, rows: Table, comparison: Comparison, lanes: Lanes) -> None:
    copy_fields(from_field(to, OUTLINE), rows, lanes)
    _finish_polygons(to, rows, comparison, lanes)


@noinline
def _describe_hulls(to: Table, rows: Table, comparison: Comparison, lanes: Lanes) -> None:
    set_hull(from_field(to, OUTLINE), rows, lanes)
    _finish_polygons(to, rows, comparison, lanes)


@inline
def _finish_polygons(to: Table, rows: Table, comparison: Comparison, lanes: Lanes) -> None:
    area = _unless_empty(abs(signed_area(from_field(to, OUTLINE), lanes)), comparison)
    _set_bounds_and_size(to, bounds_of(rows, lanes), area, are_finite(rows, lanes), comparison)


@inline
def _unless_empty(area: Vector, comparison: Comparison) -> Vector:
    return where(area >= area.dtype(comparison.least_area), abs(area), 0)


@inline
def _set_bounds_and_size(
    to: Table, bounds: tuple[Vector, Vector, Vector, Vector], size: Vector, is_finite: Mask, comparison: Comparison
) -> None:
    """A shape that may give NaN however far away the other is gets bounds that hold everything."""
    is_finite = is_finite & (size < math.inf)
    is_usual = is_finite & (size + size.dtype(comparison.least_divisor) > 0)
    set_point(to, 0, where(is_usual, bounds[0], -math.inf), where(is_usual, bounds[1], -math.inf))
    set_point(to, 1, where(is_usual, bounds[2], math.inf), where(is_usual, bounds[3], math.inf))
    set_field(to, SIZE, where(is_finite, size, math.nan))
