from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._runtime.dispatch.lengths import trim
from . import op


def dynamic_scatter(feats: Tensor, coors: Tensor, reduce_type: str = "max") -> tuple[Tensor, Tensor]:
    """Reduce the features of the points that share a cell. A maximum's gradient goes to the first point that has it.

    Args:
        feats: ``(N, C)``.
        coors: ``(N, D)`` integers. A row with a negative one is dropped.
        reduce_type: ``"max"``, ``"sum"`` or ``"mean"``.

    Returns:
        The ``(V, C)`` features and the ``(V, D)`` cells, in lexicographic order.
    """
    reduced, rows, _, _ = scatter_with_map(feats, coors, reduce_type)
    return reduced, rows


def scatter_with_map(feats: Tensor, coors: Tensor, reduce_type: str) -> list[Tensor]:
    """Also each point's voxel, or -1, and each voxel's number of points."""
    *padded, point2voxel, count = op.dynamic_scatter_voxels(coors)
    rows, sizes = trim("dynamic_scatter", count, *padded)
    return [op.dynamic_scatter(feats, point2voxel, sizes, reduce_type), rows, point2voxel, sizes]


class DynamicScatter(nn.Module):
    """`dynamic_scatter` as a layer: ``forward(points, coors)``, of ``(N, C)`` and ``(N, 3)`` or, batched, ``(N, 4)``.

    Args:
        voxel_size: Only stored.
        point_cloud_range: Only stored.
        average_points: Whether to take the mean, and not the maximum.
    """

    def __init__(self, voxel_size: Sequence[float], point_cloud_range: Sequence[float], average_points: bool) -> None:
        super().__init__()
        self.voxel_size, self.point_cloud_range, self.average_points = voxel_size, point_cloud_range, average_points

    def forward(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_single(points, coors)

    def forward_single(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        return dynamic_scatter(points, coors, "mean" if self.average_points else "max")

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={getattr(self, name)}" for name in ("voxel_size", "point_cloud_range", "average_points")
        )


def examples(features: Tensor) -> Iterator[partial[Any]]:
    feats, coors = torch.randn(300, 20).to(features.dtype).requires_grad_(), torch.randint(-1, 4, (300, 3)).int()
    for reduce_type in ("max", "mean"):
        yield partial(dynamic_scatter, feats, coors, reduce_type)
