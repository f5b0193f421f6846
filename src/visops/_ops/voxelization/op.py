from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._engines.neighbours.clouds import check_cloud
from ..._runtime.checks import check_dtype, check_range, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Size
from ..._runtime.memory import TensorSpec
from .grid import grid_of

_NAME = "voxelization"
_MOST_IN_A_VOXEL = 1 << 20
_NUMBERS = "slots", "coors", "num_points", "count"


def _count_points(points: Tensor, voxel_size: Sequence[float], coors_range: Sequence[float]) -> int:
    count, columns = check_cloud(_NAME, "points", points, "N", "F")
    if columns < 3:
        raise ValueError(f"{_NAME}: points must begin with x, y and z, got shape {tuple(points.shape)}")
    grid_of(voxel_size, coors_range)
    return count


@operator(constants=["points", "output"], folds=[{"points": 0, "output": 0}], known_as=_NAME)
def dynamic_voxelization(points: Tensor, voxel_size: Sequence[float], coors_range: Sequence[float]) -> TensorSpec:
    return TensorSpec((_count_points(points, voxel_size, coors_range), 3), torch.int32)


@operator(*_NUMBERS, constants=["points", *_NUMBERS], known_as=_NAME)
def hard_voxelization(
    points: Tensor, voxel_size: Sequence[float], coors_range: Sequence[float], max_points: int, max_voxels: int
) -> tuple[TensorSpec, TensorSpec, TensorSpec, TensorSpec]:
    """Each point's ``voxel * max_points + rank``, or -1. Then the voxels' cells and sizes, padded with zeros."""
    count = _count_points(points, voxel_size, coors_range)
    check_range(_NAME, "max_points", max_points, 1, _MOST_IN_A_VOXEL)
    if max_voxels < 0:
        raise ValueError(f"{_NAME}: max_voxels must be at least 0, or -1 for dynamic voxels, got {max_voxels}")
    coors, num_points = TensorSpec((count, 3), torch.int32), TensorSpec((count,), torch.int32)
    return TensorSpec((count,), torch.int64), coors, num_points, TensorSpec((), torch.int64)


@operator(saves=["slots"], constants=["slots"], linear_in=["points"], known_as=_NAME)
def fill_voxels(points: Tensor, slots: Tensor, voxels: Size, max_points: int) -> TensorSpec:
    count, columns = check_cloud(_NAME, "points", points, "N", "F")
    check_shape(_NAME, "slots", slots, count)
    check_dtype(_NAME, "slots", slots, torch.int64)
    return TensorSpec((voxels, max_points, columns), points.dtype)


@fill_voxels.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"points": pad(grad.flatten(0, 1), (0, 0, 1, 0)).index_select(0, call.slots + 1)}
