from typing import Any

from torch import Tensor

from ..._engines.gathering.indices import check_features
from ..._runtime.checks import check_float, check_in_range, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "three_interpolate"
AXES = {"features": 0, "indices": 0, "weight": 0, "output": 0}, {"features": 1, "output": 1}


def check_points(call: Call) -> None:
    check_in_range(_NAME, "indices", call.indices, call.features.shape[2])


@operator(
    constants=["indices"],
    linear_in=["features", "weight"],
    folds=AXES,
    check_values=lambda op, call: check_points(call),
)
def three_interpolate(features: Tensor, indices: Tensor, weight: Tensor) -> TensorSpec:
    check_features(_NAME, features, indices, "n", 3)
    check_shape(_NAME, "weight", weight, *indices.shape)
    check_float(_NAME, "weight", weight)
    return TensorSpec((*features.shape[:2], indices.shape[1]), features.dtype)


three_interpolate_backward = gradient_operator(
    three_interpolate, "features", constants=["features", "indices"], linear_in=["grad_output", "weight"]
)
three_interpolate_backward_weight = gradient_operator(
    three_interpolate,
    "weight",
    name="three_interpolate_backward_weight",
    constants=["weight", "indices"],
    linear_in=["grad_output", "features"],
)


def _gradients(needs: set[str], grad: Tensor, features: Tensor, indices: Tensor, weight: Tensor) -> dict[str, Any]:
    """Of ``(grad * three_interpolate(features, indices, weight)).sum()``, of which all three operators are slopes."""
    gradients = {}
    if "grad_output" in needs:
        gradients["grad_output"] = three_interpolate(features, indices, weight)
    if "features" in needs:
        gradients["features"] = three_interpolate_backward(grad, features, indices, weight)
    if "weight" in needs:
        gradients["weight"] = three_interpolate_backward_weight(grad, features, indices, weight)
    return gradients


@three_interpolate.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return _gradients(call.needs, grad, call.features, call.indices, call.weight)


@three_interpolate_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return _gradients(call.needs, call.grad_output, grad, call.indices, call.weight)


@three_interpolate_backward_weight.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return _gradients(call.needs, call.grad_output, call.features, call.indices, grad)
