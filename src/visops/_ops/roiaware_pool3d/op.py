import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..._engines.neighbours.clouds import check_cloud
from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "RoIAwarePool3d"
_MOST_CELLS = 1 << 24


def check_settings(out_size: Sequence[int], max_pts_per_voxel: int) -> None:
    if len(out_size) != 3 or min(out_size) < 1 or math.prod(out_size) > _MOST_CELLS:
        raise ValueError(
            f"{_NAME}: out_size must be three positive sides with at most 2^24 cells, got {tuple(out_size)}"
        )
    if max_pts_per_voxel < 1:
        raise ValueError(f"{_NAME}: max_pts_per_voxel must be at least 1, got {max_pts_per_voxel}")


def _pooled(rois: Tensor, pts: Tensor, pts_feature: Tensor, out_size: Sequence[int], most: int) -> TensorSpec:
    boxes, _ = check_shape(_NAME, "rois", rois, "R", 7)
    count, _ = check_cloud(_NAME, "pts", pts, "N", 3)
    _, channels = check_shape(_NAME, "pts_feature", pts_feature, count, "C")
    check_float(_NAME, "rois", rois)
    check_float(_NAME, "pts_feature", pts_feature)
    check_settings(out_size, most)
    return TensorSpec((boxes, *out_size, channels), pts_feature.dtype)


@operator(
    saves=["rois", "pts", "pts_feature", "output"],
    constants=["rois", "pts"],
    autocast=["pts_feature"],
    folds=[{"pts_feature": 1, "output": 4}],
    waits=True,
    known_as=_NAME,
)
def roiaware_pool3d(
    rois: Tensor, pts: Tensor, pts_feature: Tensor, out_size: Sequence[int], max_pts_per_voxel: int, average: bool
) -> TensorSpec:
    return _pooled(rois, pts, pts_feature, out_size, max_pts_per_voxel)


@operator(constants=["pooled", "rois", "pts", "pts_feature"], linear_in=["grad_output"], waits=True)
def roiaware_pool3d_backward(
    grad_output: Tensor,
    pooled: Tensor,
    rois: Tensor,
    pts: Tensor,
    pts_feature: Tensor,
    out_size: Sequence[int],
    max_pts_per_voxel: int,
    average: bool,
) -> TensorSpec:
    shape = _pooled(rois, pts, pts_feature, out_size, max_pts_per_voxel).shape
    for name, tensor in (("grad_output", grad_output), ("pooled", pooled)):
        check_shape(_NAME, name, tensor, *shape)
        check_same_dtype(_NAME, name, tensor, "pts_feature", pts_feature)
    return TensorSpec(pts_feature.shape, pts_feature.dtype)


@roiaware_pool3d.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    inputs = call.rois, call.pts, call.pts_feature, call.out_size, call.max_pts_per_voxel, call.average
    return {"pts_feature": roiaware_pool3d_backward(grad, call.output, *inputs)}
