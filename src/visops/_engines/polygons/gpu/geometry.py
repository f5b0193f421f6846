"""What two rectangles or two polygons share, and convex hulls. A polygon is a tuple ``(x, y, x, y, ...)``."""

from typing import NamedTuple

import triton
import triton.language as tl

from ...._runtime import gpu
from ..shapes import NOISE, TINY

_NOISE, _TINY, _LEAST_RUN = tl.constexpr(NOISE), tl.constexpr(TINY), tl.constexpr(TINY**0.5)


class Rectangles(NamedTuple):
    x: tl.tensor
    y: tl.tensor
    p: tl.tensor  # Half the width.
    q: tl.tensor
    cos: tl.tensor
    sin: tl.tensor


class _Edges(NamedTuple):
    left: tl.tensor
    left_y: tl.tensor
    right: tl.tensor
    right_y: tl.tensor
    slope: tl.tensor
    sign: tl.tensor  # Of the run.


@triton.jit
def clamp(values: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(values, low), high)


@triton.jit
def epsilon(like: tl.tensor) -> tl.tensor:
    return tl.full((), 2.0**-52 if like.dtype == tl.float64 else 2.0**-23, like.dtype)


@triton.jit
def in_frame_of(frame: Rectangles, box: Rectangles) -> Rectangles:
    """The box, once both are moved and turned so that `frame` is upright at the origin."""
    dx, dy = box.x - frame.x, box.y - frame.y
    cos, sin = box.cos * frame.cos + box.sin * frame.sin, box.sin * frame.cos - box.cos * frame.sin
    # Equal boxes then share exactly their area.
    cos = tl.where(sin != 0, cos, tl.where(cos < 0, -1.0, 1.0))
    return Rectangles(dx * frame.cos + dy * frame.sin, dy * frame.cos - dx * frame.sin, box.p, box.q, cos, sin)


@triton.jit
def rectangles_shared(a: Rectangles, b: Rectangles) -> tl.tensor:
    is_smaller = a.p * a.q <= b.p * b.q
    small = _either(is_smaller, a, b)
    box, p, q = in_frame_of(small, _either(is_smaller, b, a)), small.p, small.q
    ux, uy, vx, vy = box.cos * box.p, box.sin * box.p, -box.sin * box.q, box.cos * box.q
    x0, x1, x2, x3 = box.x + (ux - vx), box.x + (ux + vx), box.x - (ux - vx), box.x - (ux + vx)
    y0, y1, y2, y3 = box.y + (uy - vy), box.y + (uy + vy), box.y - (uy - vy), box.y - (uy + vy)
    area = _clamped_edge(x0, y0, x1, y1, p, q) + _clamped_edge(x2, y2, x3, y3, p, q)
    area += _clamped_edge(x1, y1, x2, y2, p, q) + _clamped_edge(x3, y3, x0, y0, p, q)
    return tl.where(_no_side_parts(small, box), area, 0.0)


@triton.jit
def _either(mask: tl.tensor, a: Rectangles, b: Rectangles) -> Rectangles:
    x, y, p, q, cos, sin = [tl.where(mask, a[i], b[i]) for i in (0, 1, 2, 3, 4, 5)]
    return Rectangles(x, y, p, q, cos, sin)


@triton.jit
def _clamped_edge(x0: tl.tensor, y0: tl.tensor, x1: tl.tensor, y1: tl.tensor, p: tl.tensor, q: tl.tensor) -> tl.tensor:
    """The integral of ``x dy`` along an edge that is clamped to the frame."""
    ya, yb, rise = clamp(y0, -q, q), clamp(y1, -q, q), tl.where(y1 != y0, y1 - y0, 1.0)
    xa, xb = [x0 + clamp((y - y0) / rise, 0.0, 1.0) * (x1 - x0) for y in (ya, yb)]
    low, high = tl.minimum(xa, xb), tl.maximum(xa, xb)
    per_run = 1 / tl.maximum(high - low, _TINY)
    before, beyond = clamp((-p - low) * per_run, 0.0, 1.0), clamp((high - p) * per_run, 0.0, 1.0)
    return (yb - ya) * (p * (beyond - before) + (1 - before - beyond) * (clamp(low, -p, p) + clamp(high, -p, p)) * 0.5)


@triton.jit
def _no_side_parts(frame: Rectangles, box: Rectangles) -> tl.tensor:
    cos, sin, x, y = tl.abs(box.cos), tl.abs(box.sin), tl.abs(box.x), tl.abs(box.y)
    along, across = tl.abs(box.x * box.cos + box.y * box.sin), tl.abs(box.y * box.cos - box.x * box.sin)
    # What overlaps by no more than rounding counts as disjoint.
    slack = tl.minimum(epsilon(x) * _NOISE * (x + y), tl.minimum(frame.p, frame.q) * 0.001)
    p, q = frame.p - slack, frame.q - slack
    meets = (x < p + cos * box.p + sin * box.q) & (y < q + sin * box.p + cos * box.q)
    return meets & (along < box.p + cos * p + sin * q) & (across < box.q + sin * p + cos * q)


@triton.jit
def polygons_shared(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    f0, f1, f2, f3, total = _edges(b, 0), _edges(b, 2), _edges(b, 4), _edges(b, 6), tl.zeros_like(a[0])
    # Unrolled, this loop would not fit the registers, so the corners rotate through them.
    corners = a
    for _ in range(len(a) // 2):
        e, corners = _edges(corners, 0), _pushed(corners, corners[0], corners[1])
        total += e.sign * ((_between(e, f0) + _between(e, f2)) + (_between(e, f1) + _between(e, f3)))
    a_left, a_top, a_right, a_bottom = bounds_of(a)
    b_left, b_top, b_right, b_bottom = bounds_of(b)
    width = tl.minimum(a_right, b_right) - tl.maximum(a_left, b_left)
    area = tl.abs(total) * 0.5
    noise = epsilon(total) * _NOISE * width * (tl.maximum(a_bottom, b_bottom) - tl.minimum(a_top, b_top))
    return tl.where((area > noise) & (a_bottom > b_top) & (b_bottom > a_top), area, 0.0)


@triton.jit
def _edges(polygon: tl.tuple, START: tl.constexpr) -> _Edges:
    END: tl.constexpr = (START + 2) % len(polygon)
    x0, y0, x1, y1 = polygon[START], polygon[START + 1], polygon[END], polygon[END + 1]
    has_run, turns_back = tl.abs(x1 - x0) > _LEAST_RUN, x1 < x0
    slope = tl.where(has_run, gpu.divide(y1 - y0, tl.where(has_run, x1 - x0, 1.0)), 0.0)
    left_y, right_y = tl.where(turns_back, y1, y0), tl.where(turns_back, y0, y1)
    return _Edges(tl.minimum(x0, x1), left_y, tl.maximum(x0, x1), right_y, slope, tl.where(turns_back, -1.0, 1.0))


@triton.jit
def _gap(e: _Edges, f: _Edges, x: tl.tensor) -> tl.tensor:
    """How far one edge is over another at some x. Each is followed from its nearer end, which rounds least."""
    e_left, f_left = x - e.left <= e.right - x, x - f.left <= f.right - x
    rises = e.slope * (x - tl.where(e_left, e.left, e.right)) - f.slope * (x - tl.where(f_left, f.left, f.right))
    return (tl.where(e_left, e.left_y, e.right_y) - tl.where(f_left, f.left_y, f.right_y)) + rises


@triton.jit
def _between(e: _Edges, f: _Edges) -> tl.tensor:
    """The area between two edges where one is over the other, with the sign of the second's run."""
    low, high = tl.maximum(e.left, f.left), tl.minimum(e.right, f.right)
    d0, d1 = _gap(e, f, low), _gap(e, f, high)
    both = tl.abs(d0) + tl.abs(d1)
    mean_gap = both * 0.5 + tl.minimum(d0 * d1, 0.0) / tl.maximum(both, _TINY)
    return tl.where(high > low, f.sign * (high - low) * mean_gap, 0.0)


@triton.jit
def bounds_of(points: tl.tuple) -> tl.tuple:
    left, top, right, bottom = points[0], points[1], points[0], points[1]
    for i in tl.static_range(2, len(points), 2):
        left, right = tl.minimum(left, points[i]), tl.maximum(right, points[i])
        top, bottom = tl.minimum(top, points[i + 1]), tl.maximum(bottom, points[i + 1])
    return left, top, right, bottom


@triton.jit
def signed_area(polygon: tl.tuple) -> tl.tensor:
    """A fan of triangles, each spanned by two sides that include its shortest. Two long sides would cancel."""
    x, y, total = polygon[0], polygon[1], tl.zeros_like(polygon[0])
    for i in tl.static_range(2, len(polygon) - 2, 2):
        x0, y0, x1, y1 = polygon[i], polygon[i + 1], polygon[i + 2], polygon[i + 3]
        by_edge = tl.abs(x1 - x0) + tl.abs(y1 - y0) < tl.abs(x1 - x) + tl.abs(y1 - y)
        total += (x0 - x) * (y1 - tl.where(by_edge, y0, y)) - (y0 - y) * (x1 - tl.where(by_edge, x0, x))
    return total * 0.5


@triton.jit
def hull(points: tl.tuple) -> tl.tuple:
    """The corners in positive order, from the least y and then x, padded with that first one.

    The walk only rises until it is at the top, and then only falls. So rounding cannot turn it back, and directions
    are compared within a half-plane.
    """
    x, y, top_x, top_y = points[0], points[1], points[0], points[1]
    for i in tl.static_range(2, len(points), 2):
        px, py = points[i], points[i + 1]
        is_lower, is_higher = _is_ahead(x - px, y - py), _is_ahead(px - top_x, py - top_y)
        x, y = tl.where(is_lower, px, x), tl.where(is_lower, py, y)
        top_x, top_y = tl.where(is_higher, px, top_x), tl.where(is_higher, py, top_y)
    corners, way = _pushed(points, x, y), tl.full(x.shape, 1, x.dtype)
    for _ in range(1, len(points) // 2):
        way = tl.where((x == top_x) & (y == top_y), -1.0, way)
        x, y = _next_corner(points, x, y, way)
        corners = _pushed(corners, x, y)
    return corners


@triton.jit
def _pushed(points: tl.tuple, x: tl.tensor, y: tl.tensor) -> tl.tuple:
    """Without the first point, and with this one last."""
    rest = points[2:]
    rest += (x, y)
    return rest


@triton.jit
def _next_corner(points: tl.tuple, x: tl.tensor, y: tl.tensor, way: tl.tensor) -> tl.tuple:
    next_x, next_y, best_dx, best_dy = x, y, tl.zeros_like(x), tl.zeros_like(x)
    for i in tl.static_range(0, len(points), 2):
        dx, dy = (points[i] - x) * way, (points[i + 1] - y) * way
        turn = dx * best_dy - dy * best_dx
        wins = _is_ahead(dx, dy) & ((turn > 0) | ((turn == 0) & (tl.abs(dx) + dy > tl.abs(best_dx) + best_dy)))
        next_x, next_y = tl.where(wins, points[i], next_x), tl.where(wins, points[i + 1], next_y)
        best_dx, best_dy = tl.where(wins, dx, best_dx), tl.where(wins, dy, best_dy)
    return next_x, next_y


@triton.jit
def _is_ahead(dx: tl.tensor, dy: tl.tensor) -> tl.tensor:
    return (dy > 0) | ((dy == 0) & (dx > 0))
