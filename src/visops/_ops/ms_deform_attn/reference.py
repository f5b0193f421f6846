import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._engines.bilinear.reference import locate
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import sum_dtype
from .levels import LONGEST_SIDE


@definition(
    {"value": 0, "locations": 0, "weights": 0, "output": 0},
    {"locations": 1, "weights": 1, "output": 1},
    growth=lambda call: 4 * call.locations.shape[3:5].numel(),
)
def ms_deform_attn(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    batch, pixels, heads, _ = value.shape
    # One row for each pixel and head. Points outside the map index the first row, so there always is one.
    table = value.flatten(0, 2) if batch * pixels * heads else pad(value.flatten(0, 2), (0, 0, 0, 1))
    images = torch.arange(batch, device=value.device)[:, None, None, None, None]
    first_row = (images * pixels + starts[:, None]) * heads + torch.arange(heads, device=value.device)[:, None, None]
    fits = _levels_fit(value, shapes, starts)
    heights, widths = (shapes * fits).split(1, dim=1)
    x, y = locations.to(sum_dtype(torch.promote_types(value.dtype, locations.dtype))).unbind(-1)
    points = locate(y * heights - 0.5, x * widths - 0.5, heights, widths, first_row, heads)
    return points.sample(table, weights).sum(dim=(3, 4)).flatten(2).where(fits, torch.nan)


def _levels_fit(value: Tensor, shapes: Tensor, starts: Tensor) -> Tensor:
    has_sides = ((shapes >= 0) & (shapes <= LONGEST_SIDE)).all()
    return has_sides & ((starts >= 0) & (shapes[:, 0] * shapes[:, 1] <= value.shape[1] - starts)).all()
