import torch
from torch import Tensor

from ..._engines.polygons.reference.geometry import following, hull
from ..._engines.polygons.reference.pairs import finite_rows
from ..._engines.polygons.shapes import TINY
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import sum_dtype
from .op import TIE


@definition({"pointsets": 0, "output": 0}, growth=lambda call: 32)
def min_area_polygons(pointsets: Tensor) -> Tensor:
    is_finite, rows = finite_rows(pointsets.to(sum_dtype(pointsets.dtype)))
    x, y = rows[:, 0::2], rows[:, 1::2]
    dx, dy = (following(corners) - corners for corners in hull(x, y))
    # Quarter turns bring each edge into the first quadrant.
    keeps_axes = ((dx > 0) & (dy >= 0)) | ((dx < 0) & (dy <= 0))
    run, rise = dx.where(keeps_axes, dy).abs(), dy.where(keeps_axes, dx).abs()
    length = (run * run + rise * rise).sqrt()
    is_edge = length > TINY**0.5
    cos, sin = (run / length).where(is_edge, 1), (rise / length).where(is_edge, 0)

    px, py = (x - x[:, :1])[:, None], (y - y[:, :1])[:, None]
    u, v = px * cos[..., None] + py * sin[..., None], py * cos[..., None] - px * sin[..., None]
    u0, u1, v0, v1 = u.amin(2), u.amax(2), v.amin(2), v.amax(2)
    areas = ((u1 - u0) * (v1 - v0)).where(is_edge, torch.inf)
    tie = TIE * torch.finfo(x.dtype).eps * ((u1 - u0) + (v1 - v0)).square()
    best = (areas - tie <= areas.amin(1, True)).int().argmax(1, True)
    u0, u1, v0, v1, cos, sin = (part.gather(1, best) for part in (u0, u1, v0, v1, cos, sin))
    u, v = torch.cat([u1, u0, u0, u1], 1), torch.cat([v0, v0, v1, v1], 1)
    corners = torch.stack([x[:, :1] + (u * cos - v * sin), y[:, :1] + (u * sin + v * cos)], 2)
    return corners.flatten(1).where(is_finite[:, None], torch.nan)
