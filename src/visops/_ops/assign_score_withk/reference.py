import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import sum_dtype
from .op import BY_CLOUD


@definition(BY_CLOUD, {"scores": 1, "knn_idx": 1, "output": 2}, growth=lambda call: 1 + 4 * call.scores.shape[3])
def assign_score_withk(scores: Tensor, point_features: Tensor, center_features: Tensor, knn_idx: Tensor) -> Tensor:
    real, (batch, count, _, _) = sum_dtype(point_features.dtype), point_features.shape
    exists, cloud = (knn_idx >= 0) & (knn_idx < count), torch.arange(batch, device=scores.device)[:, None, None]
    rows = knn_idx.long().where(exists, count)
    points, centres = (pad(part.to(real), (0, 0, 0, 0, 0, 1)) for part in (point_features, center_features))
    counts = (exists & exists[..., :1])[..., None]
    differences = (points[cloud, rows] - centres[cloud, rows[..., :1]]).where(counts[..., None], 0)
    sums = (scores.to(real).where(counts, 0)[..., None] * differences).sum(3)
    return sums.where(exists[..., :1, None], torch.nan).permute(0, 3, 1, 2)
