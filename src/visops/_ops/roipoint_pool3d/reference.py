import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._engines.cuboids.reference import holds
from ..._engines.cuboids.shapes import frames_of
from ..._engines.neighbours.reference import first_marked, is_placed
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import geometry_dtype
from .op import BY_CLOUD


@definition(
    BY_CLOUD,
    {"boxes3d": 1, "pooled": 1, "indices": 1},
    growth=lambda call: 2 + 2 * call.points.shape[1] // call.num_sampled_points,
)
def roipoint_pool3d(
    points: Tensor, point_features: Tensor, boxes3d: Tensor, num_sampled_points: int
) -> tuple[Tensor, Tensor]:
    inside = first_marked(holds(points, frames_of(boxes3d, geometry_dtype(points, boxes3d))), num_sampled_points)
    slots = torch.arange(num_sampled_points, device=points.device)
    indices = inside.gather(2, slots % (inside >= 0).sum(2, keepdim=True).clamp(min=1))
    table, cloud = torch.cat([points, point_features], 2), torch.arange(points.shape[0], device=points.device)
    pooled = pad(table, (0, 0, 1, 0))[cloud[:, None, None], indices.long() + 1]
    return pooled.where(is_placed(boxes3d)[..., None, None], torch.nan), indices
