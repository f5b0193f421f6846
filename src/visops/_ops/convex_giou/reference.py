import torch
from torch import Tensor

from ..._engines.polygons.reference.geometry import Polygons, following, hull, signed_area
from ..._engines.polygons.reference.pairs import describe, finite_rows, shared_size
from ..._engines.polygons.shapes import HULL_IOU, POINT_SET, QUADRILATERAL
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype


@definition({"pointsets": 0, "polygons": 0, "giou": 0, "slopes": 0}, growth=lambda call: 64)
def convex_giou(pointsets: Tensor, polygons: Tensor) -> tuple[Tensor, Tensor]:
    real = geometry_dtype(pointsets, polygons)
    a, b = describe(pointsets.to(real), POINT_SET, HULL_IOU), describe(polygons.to(real), QUADRILATERAL, HULL_IOU)
    both = finite_rows(torch.cat([pointsets.to(real), polygons.to(real)], 1))[1]
    points, around = (both[:, 0:18:2], both[:, 1:18:2]), hull(both[:, 0::2], both[:, 1::2])
    shared, enclosed = shared_size(a, b)[:, None], signed_area(around).abs()[:, None]
    union = a.size[:, None] + (b.size[:, None] - shared)
    giou = shared / union - 1 + union / enclosed

    by_union = 1 / enclosed - shared / union / union
    by_shared, by_enclosed = (1 / union - by_union).where(shared > 0, 0), -union / enclosed / enclosed
    length, moment = _stretches_inside(a.outline, b.outline)
    at_start, at_end = by_union * 0.5 + by_shared * (length - moment), by_union * 0.5 + by_shared * moment
    slopes = _to_points(points, a.outline, at_start, at_end) + _to_points(points, around, *[by_enclosed * 0.5] * 2)
    return giou[:, 0], slopes.where(giou.abs() < torch.inf, 0)


@definition()
def convex_giou_backward(grad_giou: Tensor, pointsets: Tensor, polygons: Tensor, slopes: Tensor) -> Tensor:
    return (grad_giou[:, None] * slopes).where(slopes != 0, 0)


def _stretches_inside(outline: Polygons, quadrilateral: Polygons) -> tuple[Tensor, Tensor]:
    """The share of each edge that is inside, and that times its middle. Each side that it crosses leads in or out."""
    dx, dy = ((following(part) - part)[..., None] for part in outline)
    x, y = (quadrilateral[axis][:, None] - outline[axis][..., None] for axis in (0, 1))
    side, along = dx * y - dy * x, x * dx + y * dy
    ways = ((side > 0).to(x.dtype) - (following(side) > 0).to(x.dtype)) * signed_area(quadrilateral).sign()[
        :, None, None
    ]
    crossing = (along + side / (side - following(side)) * (following(along) - along)) / (dx * dx + dy * dy)
    crossing = crossing.where(ways != 0, 0).clamp(0, 1)
    return (ways * (1 - crossing)).sum(-1), (ways * (1 - crossing * crossing)).sum(-1) * 0.5


def _to_points(points: Polygons, outline: Polygons, at_start: Tensor, at_end: Tensor) -> Tensor:
    """Give each edge's normal, with a weight for each end, to the first point that lies there."""
    (x, y), normals = outline, torch.stack([following(outline[1]) - outline[1], outline[0] - following(outline[0])], -1)
    by_corner = normals * at_start[..., None] + (normals * at_end[..., None]).roll(1, 1)
    is_there = (points[0][..., None] == x[:, None]) & (points[1][..., None] == y[:, None])
    is_first = is_there & (is_there.int().cumsum(1) == 1)
    return by_corner[:, None].where(is_first[..., None], 0).sum(2).flatten(1)
