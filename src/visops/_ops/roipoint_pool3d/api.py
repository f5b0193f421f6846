from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.cuboids.shapes import example_boxes
from ..._engines.neighbours.examples import example_cloud
from ..._runtime.checks import as_int
from . import op


class RoIPointPool3d(nn.Module):
    """PointRCNN's pooling: the first points in each box with their features, repeated until they fill its slots.

    ``forward(points, point_features, boxes3d)`` takes ``(B, N, 3)``, ``(B, N, C)`` and ``(B, T, 7)`` boxes as
    `points_in_boxes_part` does. It gives ``(B, T, S, 3 + C)``, differentiable in the first two, and ``(B, T)`` int32
    flags. An empty box has zeros and the flag 1. The coordinates are not moved into the box's frame.

    Args:
        num_sampled_points: ``S``.
    """

    def __init__(self, num_sampled_points: int = 512) -> None:
        super().__init__()
        self.num_sampled_points = as_int("RoIPointPool3d", "num_sampled_points", num_sampled_points)

    def forward(self, points: Tensor, point_features: Tensor, boxes3d: Tensor) -> tuple[Tensor, Tensor]:
        return pool_points(points, point_features, boxes3d, self.num_sampled_points)


def pool_points(points: Tensor, point_features: Tensor, boxes3d: Tensor, slots: int) -> tuple[Tensor, Tensor]:
    pooled, indices = op.roipoint_pool3d(points, point_features, boxes3d, slots)
    return pooled, (indices[..., 0] < 0).int()


def examples(features: Tensor) -> Iterator[partial[Any]]:
    own = torch.randn(2, 300, 5).to(features.dtype).requires_grad_()
    yield partial(RoIPointPool3d(16), example_cloud(300, features.dtype), own, example_boxes(9, features.dtype))
