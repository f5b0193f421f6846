from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.neighbours.examples import example_cloud
from ..._runtime.checks import as_floats, as_int, as_pair
from ..._runtime.dispatch.lengths import trim
from . import op
from .grid import grid_of

_NAME = "voxelization"


def voxelization(
    points: Tensor,
    voxel_size: Sequence[float],
    coors_range: Sequence[float],
    max_points: int = 35,
    max_voxels: int = 20000,
    deterministic: bool = True,
) -> Any:
    """Sort points into the cells of a grid.

    An axis has ``round((high - low) / size)`` cells, and a point lies in ``floor((p - low) / size)``, worked out in
    float32 unless the points are float64. Voxels are numbered by their first point, and keep their first points.

    Args:
        points: ``(N, F)``, with x, y and z first.
        voxel_size: ``(x, y, z)``.
        coors_range: The three minima, and then the three maxima.
        max_points: The most in one voxel. If this or `max_voxels` is -1, the voxels are dynamic.
        max_voxels: The most voxels. Later points still join those.
        deterministic: Ignored, since the result always is.

    Returns:
        The ``(V, max_points, F)`` points, padded with zeros and differentiable, their ``(V, 3)`` cells as
        ``(z, y, x)``, and their ``(V,)`` numbers, both int32. If dynamic, only each point's cell, ``(N, 3)``, which is
        -1 throughout for a point outside.
    """
    grid = as_floats(_NAME, "voxel_size", voxel_size), as_floats(_NAME, "coors_range", coors_range)
    limits = as_int(_NAME, "max_points", max_points), as_int(_NAME, "max_voxels", max_voxels)
    if -1 in limits:
        return op.dynamic_voxelization(points, *grid)
    slots, *padded, count = op.hard_voxelization(points, *grid, *limits)
    coors, num_points = trim(_NAME, count, *padded)
    return op.fill_voxels(points, slots, coors.shape[0], limits[0]), coors, num_points


def describe_grid(layer: Any) -> None:
    """Give a `Voxelization`, or mmcv's, the size of its grid."""
    grid = (
        as_floats(_NAME, "voxel_size", layer.voxel_size),
        as_floats(_NAME, "point_cloud_range", layer.point_cloud_range),
    )
    layer.grid_size = torch.tensor(grid_of(*grid).sides, device="cpu")
    layer.pcd_shape = [1, layer.grid_size[1], layer.grid_size[0]]


class Voxelization(nn.Module):
    """`voxelization` of ``(N, F)`` points as a layer. Its `grid_size` holds the cells along x, y and z.

    Args:
        max_voxels: One limit, or a pair: for training, and for evaluation.
    """

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int | tuple[int, int] = 20000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size, self.point_cloud_range, self.max_num_points = voxel_size, point_cloud_range, max_num_points
        self.max_voxels, self.deterministic = as_pair(_NAME, "max_voxels", max_voxels), deterministic
        describe_grid(self)

    def forward(self, input: Tensor) -> Any:
        most = self.max_voxels[0 if self.training else 1]
        return voxelization(input, self.voxel_size, self.point_cloud_range, self.max_num_points, most)

    def extra_repr(self) -> str:
        names = "voxel_size", "point_cloud_range", "max_num_points", "max_voxels", "deterministic"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    points = example_cloud(300, features.dtype)[0].requires_grad_()
    for max_points in (3, -1):
        yield partial(voxelization, points, (0.1, 0.1, 0.1), (0, 0, -0.1, 1, 1, 0.1), max_points)
