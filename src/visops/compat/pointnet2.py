"""The names of ``pointnet2_ops.pointnet2_utils``. Where that package is absent, the start-up hook supplies them."""

import torch
from torch import Tensor, nn

from .._engines.neighbours.clouds import check_cloud
from .._ops.ball_query import api as _balls
from .._ops.furthest_point_sample import op as _sampling
from .._ops.furthest_point_sample.ties import tie_ranks
from .._ops.group_points import api as _grouping
from .._ops.knn import api as _nearest
from .._ops.three_interpolate import api as _interpolation
from .._runtime.checks import as_size
from .._runtime.memory import sum_dtype
from ._fx import leaf

__all__ = [
    "GroupAll",
    "QueryAndGroup",
    "ball_query",
    "furthest_point_sample",
    "gather_operation",
    "grouping_operation",
    "three_interpolate",
    "three_nn",
]

_TIE_WIDTH = 512
_LEAST_SQUARE = 1e-3


@leaf
def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    """`visops.furthest_point_sample` of ``(B, N, 3)`` points, with that package's ties and its rule for padding.

    After the first sample it skips each point with ``x^2 + y^2 + z^2 <= 1e-3``.
    """
    _, count, _ = check_cloud("furthest_point_sample", "xyz", xyz, "B", "N", 3)
    x, y, z = xyz.detach().to(sum_dtype(xyz.dtype)).unbind(2)
    # A copy of the first sample is never the furthest.
    skipped = x * x + y * y + z * z <= _LEAST_SQUARE
    wanted = as_size("furthest_point_sample", "npoint", npoint)
    samples = _sampling.furthest_point_sample(xyz[:, :1].where(skipped[..., None], xyz), wanted, _TIE_WIDTH).long()
    if count == 0:
        return samples.int()
    # Once all are taken, the ties go to the best of those that were not skipped.
    spare = tie_ranks(count, _TIE_WIDTH, xyz.device).where(~skipped, 2**62).argmin(1, keepdim=True)
    is_later = torch.arange(wanted, device=xyz.device) > 0
    return spare.where(skipped.gather(1, samples) & is_later, samples).int()


@leaf
def gather_operation(features: Tensor, idx: Tensor) -> Tensor:
    """`visops.gather_points`: ``(B, C, N)`` and ``(B, M)`` give ``(B, C, M)``."""
    return _grouping.gather_points(features, idx)


@leaf
def grouping_operation(features: Tensor, idx: Tensor) -> Tensor:
    """`visops.grouping_operation`: ``(B, C, N)`` and ``(B, M, S)`` give ``(B, C, M, S)``."""
    return _grouping.grouping_operation(features, idx)


@leaf
def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """`visops.three_nn`: ``(B, n, 3)`` and ``(B, m, 3)`` give ``(B, n, 3)`` distances and indices."""
    return _nearest.three_nn(unknown, known)


@leaf
def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """`visops.three_interpolate`: ``(B, C, m)`` and twice ``(B, n, 3)`` give ``(B, C, n)``."""
    return _interpolation.three_interpolate(features, idx, weight)


@leaf
def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    """`visops.ball_query` with no inner radius: ``(B, N, 3)`` and ``(B, M, 3)`` give ``(B, M, nsample)``."""
    return _balls.ball_query(0.0, radius, nsample, xyz, new_xyz)


class QueryAndGroup(nn.Module):
    """`visops.QueryAndGroup`: ``(B, N, 3)``, ``(B, M, 3)`` and ``(B, C, N)`` give ``(B, 3 + C, M, nsample)``."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        _grouping.check_parts("QueryAndGroup", xyz, features, self.use_xyz)
        indices = ball_query(self.radius, self.nsample, xyz, new_xyz)
        return _grouping.grouped(xyz, new_xyz, features, indices, self.use_xyz, 1.0)


class GroupAll(_grouping.GroupAll):
    """`visops.GroupAll`: ``(B, N, 3)``, anything, and ``(B, C, N)`` give ``(B, 3 + C, 1, N)``."""
