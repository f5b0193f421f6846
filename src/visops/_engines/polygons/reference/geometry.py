"""What two rectangles or two polygons share, and convex hulls. A polygon is its corners' x and y."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..shapes import NOISE, TINY

Polygons = tuple[Tensor, Tensor]


class Rectangles(NamedTuple):
    x: Tensor
    y: Tensor
    p: Tensor  # Half the width.
    q: Tensor
    cos: Tensor
    sin: Tensor


class _Edges(NamedTuple):
    x0: Tensor
    y0: Tensor
    x1: Tensor
    y1: Tensor
    slope: Tensor


def in_frame_of(frame: Rectangles, box: Rectangles) -> Rectangles:
    """The box, once both are moved and turned so that `frame` is upright at the origin."""
    dx, dy = box.x - frame.x, box.y - frame.y
    cos, sin = box.cos * frame.cos + box.sin * frame.sin, box.sin * frame.cos - box.cos * frame.sin
    x, y = dx * frame.cos + dy * frame.sin, dy * frame.cos - dx * frame.sin
    # Equal boxes then share exactly their area.
    return Rectangles(x, y, box.p, box.q, cos.where(sin != 0, cos.sign()), sin)


def rectangle_edges(box: Rectangles) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From the centre to each edge's middle, and from there to its end, in positive order."""
    ux, uy, vx, vy = box.cos * box.p, box.sin * box.p, -box.sin * box.q, box.cos * box.q
    out_x, out_y = torch.stack([ux, vx, -ux, -vx], -1), torch.stack([uy, vy, -uy, -vy], -1)
    return out_x, out_y, following(out_x), following(out_y)


def rectangles_shared(a: Rectangles, b: Rectangles) -> Tensor:
    is_smaller = a.p * a.q <= b.p * b.q
    small = Rectangles(*[a[i].where(is_smaller, b[i]) for i in range(6)])
    box = in_frame_of(small, Rectangles(*[b[i].where(is_smaller, a[i]) for i in range(6)]))
    out_x, out_y, on_x, on_y = rectangle_edges(box)
    x0, y0 = box.x[..., None] + (out_x - on_x), box.y[..., None] + (out_y - on_y)
    p, q, x1, y1 = small.p[..., None], small.q[..., None], following(x0), following(y0)

    ya, yb, rise = y0.clamp(-q, q), y1.clamp(-q, q), (y1 - y0).where(y1 != y0, 1)
    xa, xb = (x0 + ((y - y0) / rise).clamp(0, 1) * (x1 - x0) for y in (ya, yb))
    low, high = xa.minimum(xb), xa.maximum(xb)
    run = (high - low).clamp(min=TINY)
    before, beyond = ((-p - low) / run).clamp(0, 1), ((high - p) / run).clamp(0, 1)
    mean_x = p * (beyond - before) + (1 - before - beyond) * (low.clamp(-p, p) + high.clamp(-p, p)) * 0.5
    shares = (yb - ya) * mean_x
    area = (shares[..., 0] + shares[..., 2]) + (shares[..., 1] + shares[..., 3])
    return area.where(_no_side_parts(small, box), 0)


def _no_side_parts(frame: Rectangles, box: Rectangles) -> Tensor:
    cos, sin, x, y = box.cos.abs(), box.sin.abs(), box.x.abs(), box.y.abs()
    along, across = (box.x * box.cos + box.y * box.sin).abs(), (box.y * box.cos - box.x * box.sin).abs()
    # What overlaps by no more than rounding counts as disjoint.
    slack = (NOISE * torch.finfo(x.dtype).eps * (x + y)).minimum(frame.p.minimum(frame.q) * 0.001)
    p, q = frame.p - slack, frame.q - slack
    meets = (x < p + cos * box.p + sin * box.q) & (y < q + sin * box.p + cos * box.q)
    return meets & (along < box.p + cos * p + sin * q) & (across < box.q + sin * p + cos * q)


def polygons_shared(a: Polygons, b: Polygons) -> Tensor:
    e, f = _Edges(*[part[..., None] for part in _edges(*a)]), _Edges(*[part[..., None, :] for part in _edges(*b)])
    low = e.x0.minimum(e.x1).maximum(f.x0.minimum(f.x1))
    high = e.x0.maximum(e.x1).minimum(f.x0.maximum(f.x1))
    d0, d1 = _gap(e, f, low), _gap(e, f, high)
    both = d0.abs() + d1.abs()
    mean_gap = both * 0.5 + (d0 * d1).clamp(max=0) / both.clamp(min=TINY)
    terms = (e.x1 - e.x0).sign() * (f.x1 - f.x0).sign() * (high - low) * mean_gap
    area = terms.where(high > low, 0).sum((-2, -1)).abs() * 0.5
    (a_left, a_top), (b_left, b_top) = ((x.amin(-1), y.amin(-1)) for x, y in (a, b))
    (a_right, a_bottom), (b_right, b_bottom) = ((x.amax(-1), y.amax(-1)) for x, y in (a, b))
    width, reach = a_right.minimum(b_right) - a_left.maximum(b_left), a_bottom.maximum(b_bottom) - a_top.minimum(b_top)
    noise = NOISE * torch.finfo(area.dtype).eps * width * reach
    return area.where((area > noise) & (a_bottom > b_top) & (b_bottom > a_top), 0)


def _edges(x: Tensor, y: Tensor) -> _Edges:
    run = following(x) - x
    return _Edges(x, y, following(x), following(y), (following(y) - y) / run.where(run.abs() > TINY**0.5, torch.inf))


def _gap(e: _Edges, f: _Edges, x: Tensor) -> Tensor:
    """How far one edge is over another at some x. Each is followed from its nearer end, which rounds least."""
    e_starts, f_starts = ((x - edge.x0).abs() <= (x - edge.x1).abs() for edge in (e, f))
    rises = e.slope * (x - e.x0.where(e_starts, e.x1)) - f.slope * (x - f.x0.where(f_starts, f.x1))
    return (e.y0.where(e_starts, e.y1) - f.y0.where(f_starts, f.y1)) + rises


def following(corners: Tensor) -> Tensor:
    return torch.cat([corners[..., 1:], corners[..., :1]], -1)


def signed_area(polygon: Polygons) -> Tensor:
    """A fan of triangles, each spanned by two sides that include its shortest. Two long sides would cancel."""
    x, y = (part - part[..., :1] for part in polygon)
    dx, dy = (following(part) - part for part in polygon)
    by_edge = dx.abs() + dy.abs() < following(x.abs() + y.abs())
    return (x * dy.where(by_edge, following(y)) - y * dx.where(by_edge, following(x))).sum(-1) * 0.5


def hull_order(x: Tensor, y: Tensor) -> Tensor:
    """The places of the hull's corners in positive order, from the least y and then x, padded with that first one.

    The walk only rises until it is at the top, and then only falls. So rounding cannot turn it back, and directions
    are compared within a half-plane. Of equal points the first counts, and one in the middle of an edge does not.
    """
    count = x.shape[-1]
    dx, dy = x[..., None, :] - x[..., None], y[..., None, :] - y[..., None]
    dx, dy = torch.cat([dx, -dx], -2), torch.cat([dy, -dy], -2)
    is_ahead = (dy > 0) | ((dy == 0) & (dx > 0))
    lean = (dx / dy.abs()).clamp(min=-torch.finfo(x.dtype).max).where(is_ahead, -torch.inf)
    chosen = (dx.abs() + dy).where(is_ahead & (lean == lean.amax(-1, True)), 0).argmax(-1)
    has_next = is_ahead.any(-1)
    first = (~has_next[..., count:]).int().argmax(-1, True)
    falling = chosen[..., count:].where(has_next[..., count:], first) + count
    # A state is a point and whether the walk falls.
    successors = torch.cat([chosen[..., :count].where(has_next[..., :count], falling), falling], -1)
    states = [first]
    for _ in range(count - 1):
        states.append(successors.gather(-1, states[-1]))
    return torch.cat(states, -1) % count


def hull(x: Tensor, y: Tensor) -> Polygons:
    order = hull_order(x, y)
    return x.gather(-1, order), y.gather(-1, order)
