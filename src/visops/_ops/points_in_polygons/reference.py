import torch
from torch import Tensor

from ..._engines.polygons.reference.geometry import following
from ..._engines.polygons.reference.pairs import finite_rows
from ..._engines.polygons.shapes import pair_axes
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype


@definition(*pair_axes("points", "polygons"), growth=lambda call: 16)
def points_in_polygons(points: Tensor, polygons: Tensor) -> Tensor:
    real = geometry_dtype(points, polygons)
    (has_place, points), (is_finite, polygons) = finite_rows(points.to(real)), finite_rows(polygons.to(real))
    x0, y0 = polygons[:, 0::2] - points[:, None, :1], polygons[:, 1::2] - points[:, None, 1:]
    x1, y1 = following(x0), following(y0)
    turn = x0 * y1 - x1 * y0
    crossed = ((y0 < 0) & (y1 >= 0) & (turn > 0)) | ((y1 < 0) & (y0 >= 0) & (turn < 0))
    is_on_edge = ((turn == 0) & (x0 * x1 + y0 * y1 <= 0)).any(-1)
    is_inside = (crossed.sum(-1) % 2 == 1) & ~is_on_edge & has_place[:, None]
    return is_inside.float().where(is_finite, torch.nan)
