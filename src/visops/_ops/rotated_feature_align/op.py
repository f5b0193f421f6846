from typing import Any

from torch import Tensor

from ..._engines.roi.boxes import check_scale
from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "rotated_feature_align"
# Both operators are linear maps of their first argument, and each is the other's transpose.
AXES = {"features": 0, "boxes": 0, "output": 0}, {"features": 1, "output": 1}
_TRAITS: dict[str, Any] = {"saves": ["boxes"], "detached": ["boxes"], "linear_in": ["features"], "folds": AXES}


@operator(autocast=["features"], **_TRAITS)
def rotated_feature_align(features: Tensor, boxes: Tensor, spatial_scale: float, points: int) -> TensorSpec:
    batch, _, height, width = check_shape(_NAME, "features", features, "N", "C", "H", "W")
    check_shape(_NAME, "best_rbboxes", boxes, batch, height, width, 5)
    check_float(_NAME, "features", features)
    check_float(_NAME, "best_rbboxes", boxes)
    check_scale(_NAME, spatial_scale)
    if points not in (1, 5):
        raise ValueError(f"{_NAME}: points must be 1 or 5, got {points}")
    return TensorSpec.of(features)


@operator(**_TRAITS)
def rotated_feature_align_backward(features: Tensor, boxes: Tensor, spatial_scale: float, points: int) -> TensorSpec:
    return rotated_feature_align.describe(features, boxes, spatial_scale, points)


@rotated_feature_align.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"features": rotated_feature_align_backward(grad, call.boxes, call.spatial_scale, call.points)}


@rotated_feature_align_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"features": rotated_feature_align(grad, call.boxes, call.spatial_scale, call.points)}
