from typing import Any

import torch
from torch import Tensor

from ..._engines.cuboids.shapes import check_scene
from ..._runtime.checks import check_float, check_range, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype

_NAME = "RoIPointPool3d"
MOST_SAMPLES = 1 << 20
BY_CLOUD = dict.fromkeys(["points", "point_features", "boxes3d", "pooled", "indices"], 0)


@operator("pooled", "indices", saves=["indices"], constants=["boxes3d", "indices"], folds=[BY_CLOUD], known_as=_NAME)
def roipoint_pool3d(
    points: Tensor, point_features: Tensor, boxes3d: Tensor, num_sampled_points: int
) -> tuple[TensorSpec, TensorSpec]:
    """`indices` names the point in each slot, and is -1 for an empty box."""
    batch, count, boxes = check_scene(_NAME, points, boxes3d, "boxes3d")
    _, _, channels = check_shape(_NAME, "point_features", point_features, batch, count, "C")
    check_float(_NAME, "point_features", point_features)
    check_range(_NAME, "num_sampled_points", num_sampled_points, 1, MOST_SAMPLES)
    slots, dtype = (batch, boxes, num_sampled_points), torch.promote_types(points.dtype, point_features.dtype)
    return TensorSpec((*slots, 3 + channels), dtype), TensorSpec(slots, torch.int32)


@roipoint_pool3d.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    (batch, count, _), grads = call.points.shape, grad.flatten(1, 2).to(sum_dtype(grad.dtype))
    rows = (call.indices.flatten(1).long() + 1)[..., None].expand_as(grads)
    sums = grads.new_zeros(batch, 1 + count, grads.shape[2]).scatter_add(1, rows, grads)[:, 1:]
    points, features = sums[..., :3].to(call.points.dtype), sums[..., 3:].to(call.point_features.dtype)
    return {"points": points.contiguous(), "point_features": features.contiguous()}
