"""What two rectangles or two polygons share, and convex hulls. A polygon is a table of its corners."""

from typing import NamedTuple

from ...._runtime.cpu.language import (
    Lanes,
    Mask,
    Vector,
    fma,
    inline,
    mask_bits,
    maximum,
    minimum,
    noinline,
    splat,
    where,
)
from ..shapes import NOISE, TINY
from .tables import Table, as_share, clamp, epsilon, field, point, set_field, set_point

_LEAST_RUN = TINY**0.5


class Rectangles(NamedTuple):
    x: Vector
    y: Vector
    p: Vector  # Half the width.
    q: Vector
    cos: Vector
    sin: Vector


class _Edges(NamedTuple):
    left: Vector
    left_y: Vector
    right: Vector
    right_y: Vector
    slope: Vector
    sign: Vector  # Of the run.


@inline
def rectangles_in(outline: Table, lanes: Lanes) -> Rectangles:
    (x, y), (p, q), (cos, sin) = point(outline, 0, lanes), point(outline, 1, lanes), point(outline, 2, lanes)
    return Rectangles(x, y, p, q, cos, sin)


@inline
def in_frame_of(frame: Rectangles, box: Rectangles) -> Rectangles:
    """The box, once both are moved and turned so that `frame` is upright at the origin."""
    dx, dy = box.x - frame.x, box.y - frame.y
    cos, sin = box.cos * frame.cos + box.sin * frame.sin, box.sin * frame.cos - box.cos * frame.sin
    # Equal boxes then share exactly their area.
    cos = where(sin != 0, cos, sign_of(cos))
    return Rectangles(dx * frame.cos + dy * frame.sin, dy * frame.cos - dx * frame.sin, box.p, box.q, cos, sin)


@inline
def rectangles_shared(a: Rectangles, b: Rectangles) -> Vector:
    is_smaller = a.p * a.q <= b.p * b.q
    small = _either(is_smaller, a, b)
    box, p, q = in_frame_of(small, _either(is_smaller, b, a)), small.p, small.q
    ux, uy, vx, vy = box.cos * box.p, box.sin * box.p, -box.sin * box.q, box.cos * box.q
    x0, x1, x2, x3 = box.x + (ux - vx), box.x + (ux + vx), box.x - (ux - vx), box.x - (ux + vx)
    y0, y1, y2, y3 = box.y + (uy - vy), box.y + (uy + vy), box.y - (uy - vy), box.y - (uy + vy)
    area = _clamped_edge(x0, y0, x1, y1, p, q) + _clamped_edge(x2, y2, x3, y3, p, q)
    area += _clamped_edge(x1, y1, x2, y2, p, q) + _clamped_edge(x3, y3, x0, y0, p, q)
    return where(_no_side_parts(small, box), area, 0)


@inline
def _either(mask: Mask, a: Rectangles, b: Rectangles) -> Rectangles:
    x, y, p, q = where(mask, a.x, b.x), where(mask, a.y, b.y), where(mask, a.p, b.p), where(mask, a.q, b.q)
    return Rectangles(x, y, p, q, where(mask, a.cos, b.cos), where(mask, a.sin, b.sin))


@inline
def _clamped_edge(x0: Vector, y0: Vector, x1: Vector, y1: Vector, p: Vector, q: Vector) -> Vector:
    """The integral of ``x dy`` along an edge that is clamped to the frame."""
    ya, yb, per_rise = clamp(y0, q), clamp(y1, q), 1 / (y1 - y0)
    xa, xb = fma(as_share((ya - y0) * per_rise), x1 - x0, x0), fma(as_share((yb - y0) * per_rise), x1 - x0, x0)
    low, high = minimum(xa, xb), maximum(xa, xb)
    per_run = 1 / maximum(high - low, TINY)
    before, beyond = as_share((-p - low) * per_run), as_share((high - p) * per_run)
    return (yb - ya) * (p * (beyond - before) + (1 - before - beyond) * (clamp(low, p) + clamp(high, p)) * 0.5)


@inline
def _no_side_parts(frame: Rectangles, box: Rectangles) -> Mask:
    cos, sin, x, y = abs(box.cos), abs(box.sin), abs(box.x), abs(box.y)
    along, across = abs(box.x * box.cos + box.y * box.sin), abs(box.y * box.cos - box.x * box.sin)
    # What overlaps by no more than rounding counts as disjoint.
    slack = minimum(NOISE * epsilon(x.lanes) * (x + y), minimum(frame.p, frame.q) * 0.001)
    p, q = frame.p - slack, frame.q - slack
    meets = (x < p + cos * box.p + sin * box.q) & (y < q + sin * box.p + cos * box.q)
    return meets & (along < box.p + cos * p + sin * q) & (across < box.q + sin * p + cos * q)


@noinline
def polygons_shared(a: Table, quadrilateral: Table, lanes: Lanes) -> Vector:
    f0, f1 = _edges(quadrilateral, 0, lanes), _edges(quadrilateral, 1, lanes)
    f2, f3, total = _edges(quadrilateral, 2, lanes), _edges(quadrilateral, 3, lanes), splat(lanes, 0)
    for corner in range(a.fields // 2):
        e = _edges(a, corner, lanes)
        if mask_bits(e.left < e.right):
            total += e.sign * ((_between(e, f0) + _between(e, f2)) + (_between(e, f1) + _between(e, f3)))
    a_left, a_top, a_right, a_bottom = bounds_of(a, lanes)
    b_left, b_top, b_right, b_bottom = bounds_of(quadrilateral, lanes)
    width = minimum(a_right, b_right) - maximum(a_left, b_left)
    reach = maximum(a_bottom, b_bottom) - minimum(a_top, b_top)
    area, noise = abs(total) * 0.5, NOISE * epsilon(lanes) * width * reach
    return where((area > noise) & (a_bottom > b_top) & (b_bottom > a_top), area, 0)


@inline
def edge_of(polygon: Table, corner: int, lanes: Lanes) -> tuple[Vector, Vector, Vector, Vector]:
    x0, y0 = point(polygon, corner, lanes)
    x1, y1 = point(polygon, corner + 1 if 2 * corner + 2 < polygon.fields else 0, lanes)
    return x0, y0, x1, y1


@inline
def _edges(polygon: Table, corner: int, lanes: Lanes) -> _Edges:
    x0, y0, x1, y1 = edge_of(polygon, corner, lanes)
    slope, turns_back = where(abs(x1 - x0) > _LEAST_RUN, (y1 - y0) / (x1 - x0), 0), x1 < x0
    return _Edges(
        minimum(x0, x1), where(turns_back, y1, y0), maximum(x0, x1), where(turns_back, y0, y1), slope, sign_of(x1 - x0)
    )


@inline
def _gap(e: _Edges, f: _Edges, x: Vector) -> Vector:
    """How far one edge is over another at some x. Each is followed from its nearer end, which rounds least."""
    e_left, f_left = x - e.left <= e.right - x, x - f.left <= f.right - x
    rises = e.slope * where(e_left, x - e.left, x - e.right) - f.slope * where(f_left, x - f.left, x - f.right)
    return (where(e_left, e.left_y, e.right_y) - where(f_left, f.left_y, f.right_y)) + rises


@inline
def _between(e: _Edges, f: _Edges) -> Vector:
    """The area between two edges where one is over the other, with the sign of the second's run."""
    low, high = maximum(e.left, f.left), minimum(e.right, f.right)
    d0, d1 = _gap(e, f, low), _gap(e, f, high)
    both = abs(d0) + abs(d1)
    return where(high > low, f.sign * (high - low) * (both * 0.5 + minimum(d0 * d1, 0) / maximum(both, TINY)), 0)


@inline
def sign_of(values: Vector) -> Vector:
    """1 for 0."""
    return where(values < 0, splat(values.lanes, -1), 1)


@inline
def bounds_of(points: Table, lanes: Lanes) -> tuple[Vector, Vector, Vector, Vector]:
    left, top = right, bottom = point(points, 0, lanes)
    for number in range(1, points.fields // 2):
        x, y = point(points, number, lanes)
        left, top, right, bottom = minimum(left, x), minimum(top, y), maximum(right, x), maximum(bottom, y)
    return left, top, right, bottom


@inline
def signed_area(polygon: Table, lanes: Lanes) -> Vector:
    """A fan of triangles, each spanned by two sides that include its shortest. Two long sides would cancel."""
    (x, y), total = point(polygon, 0, lanes), splat(lanes, 0)
    for corner in range(1, polygon.fields // 2 - 1):
        x0, y0, x1, y1 = edge_of(polygon, corner, lanes)
        by_edge = abs(x1 - x0) + abs(y1 - y0) < abs(x1 - x) + abs(y1 - y)
        total += (x0 - x) * (y1 - where(by_edge, y0, y)) - (y0 - y) * (x1 - where(by_edge, x0, x))
    return total * 0.5


@noinline
def set_hull(hull: Table, points: Table, lanes: Lanes) -> None:
    """The corners in positive order, from the least y and then x, padded with that first one.

    The walk only rises until it is at the top, and then only falls. So rounding cannot turn it back, and directions
    are compared within a half-plane. A point in the middle of an edge is no corner.
    """
    count = points.fields // 2
    x, y = top_x, top_y = point(points, 0, lanes)
    for number in range(1, count):
        px, py = point(points, number, lanes)
        is_lower, is_higher = _is_ahead(x - px, y - py), _is_ahead(px - top_x, py - top_y)
        x, y = where(is_lower, px, x), where(is_lower, py, y)
        top_x, top_y = where(is_higher, px, top_x), where(is_higher, py, top_y)
    way, moved = splat(lanes, 1), 1
    for corner in range(count):
        set_point(hull, corner, x, y)
        way = where((x == top_x) & (y == top_y), -1, way)
        next_x, next_y, best_dx, best_dy = x, y, splat(lanes, 0), splat(lanes, 0)
        for number in range(count if moved and corner + 1 < count else 0):
            px, py = point(points, number, lanes)
            dx, dy = (px - x) * way, (py - y) * way
            turn = dx * best_dy - dy * best_dx
            wins = _is_ahead(dx, dy) & ((turn > 0) | ((turn == 0) & (abs(dx) + dy > abs(best_dx) + best_dy)))
            next_x, next_y = where(wins, px, next_x), where(wins, py, next_y)
            best_dx, best_dy = where(wins, dx, best_dx), where(wins, dy, best_dy)
        x, y, moved = next_x, next_y, mask_bits((next_x != x) | (next_y != y))


@inline
def _is_ahead(dx: Vector, dy: Vector) -> Mask:
    return (dy > 0) | ((dy == 0) & (dx > 0))


@inline
def copy_fields(to: Table, source: Table, lanes: Lanes) -> None:
    for number in range(source.fields):
        set_field(to, number, field(source, number, lanes))
