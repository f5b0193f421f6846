import torch
from torch import Tensor

from ...._ops.dynamic_scatter.api import scatter_with_map
from ...._ops.dynamic_scatter.op import dynamic_scatter_backward
from ...._ops.voxelization import op
from ...._runtime import checks
from ...._runtime.checks import as_floats, check_range
from ...._runtime.dispatch.lengths import check_eager
from ..._buffers import check_buffer, outside_autograd, overwrite

_NAME = "voxelization"


def dynamic_voxelize_forward(
    points: Tensor, voxel_size: Tensor, coors_range: Tensor, coors: Tensor, NDim: int = 3
) -> None:
    overwrite(op.dynamic_voxelization, [coors], points, *_grid(voxel_size, coors_range, NDim))


def hard_voxelize_forward(
    points: Tensor,
    voxel_size: Tensor,
    coors_range: Tensor,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_num: Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int = 3,
    deterministic: bool = True,
) -> None:
    """Only the rows of the voxels that exist are written."""
    grid = _grid(voxel_size, coors_range, NDim)
    slots, cells, sizes, count = op.hard_voxelization(points, *grid, max_points, max_voxels)
    check_buffer(_NAME, "voxels", voxels, (max_voxels, max_points, points.shape[1]), points)
    check_buffer(_NAME, "coors", coors, (max_voxels, 3), cells)
    check_buffer(_NAME, "num_points_per_voxel", num_points_per_voxel, (max_voxels,), sizes)
    checks.check_buffer(_NAME, "voxel_num", voxel_num, (), torch.int64, getattr(voxel_num, "device", count.device))
    found = int(count)
    overwrite(op.fill_voxels, [voxels[:found]], points, slots, found, max_points)
    coors[:found], voxel_num[...] = cells[:found], found
    num_points_per_voxel[:found] += sizes[:found]


def dynamic_point_to_voxel_forward(feats: Tensor, coors: Tensor, reduce_type: str) -> list[Tensor]:
    with outside_autograd():
        return scatter_with_map(feats, coors, reduce_type)


def dynamic_point_to_voxel_backward(
    grad_feats: Tensor,
    grad_voxel_feats: Tensor,
    feats: Tensor,
    voxel_feats: Tensor,
    point2voxel: Tensor,
    count: Tensor,
    reduce_type: str,
) -> None:
    overwrite(
        dynamic_scatter_backward, [grad_feats], grad_voxel_feats, voxel_feats, feats, point2voxel, count, reduce_type
    )


def _grid(voxel_size: Tensor, coors_range: Tensor, axes: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    check_range(_NAME, "NDim", axes, 3, 3)
    check_eager(_NAME, "cells", voxel_size)
    return as_floats(_NAME, "voxel_size", voxel_size), as_floats(_NAME, "coors_range", coors_range)
