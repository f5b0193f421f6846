from typing import Any

import torch
from torch import Tensor

from ..._engines.gathering.indices import check_features
from ..._engines.neighbours.clouds import check_lengths, check_stacks
from ..._runtime.checks import check_float, check_in_range, check_indices, check_same_dtype, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.precision import side_by_side
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_GROUPING = "grouping_operation"
AXES = {"features": 0, "indices": 0, "output": 0}, {"features": 1, "output": 1}
_COUNTS = "features_batch_cnt", "indices_batch_cnt"


def check_points(call: Call) -> None:
    name = "gather_points" if call.indices.dim() == 2 else _GROUPING
    check_in_range(name, "indices", call.indices, call.features.shape[2])


def check_counts(call: Call) -> None:
    check_lengths(_GROUPING, "features_batch_cnt", call.features_batch_cnt, call.features)
    check_lengths(_GROUPING, "indices_batch_cnt", call.indices_batch_cnt, call.indices)


@operator(constants=["indices"], linear_in=["features"], folds=AXES, check_values=lambda op, call: check_points(call))
def gather_points(features: Tensor, indices: Tensor) -> TensorSpec:
    """It also groups, given indices with three dimensions."""
    if indices.dim() == 2:
        check_features("gather_points", features, indices, "M")
    else:
        check_features(_GROUPING, features, indices, "M", "S")
    return TensorSpec((*features.shape[:2], *indices.shape[1:]), features.dtype)


@operator(
    saves=["features", "indices"],
    constants=["indices"],
    folds=[AXES[0] | {"centres": 0}],
    check_values=lambda op, call: check_points(call),
)
def group_around(features: Tensor, indices: Tensor, centres: Tensor, radius: float) -> TensorSpec:
    """Grouping in which the first channels become offsets from the centres, over the radius."""
    check_features(_GROUPING, features, indices, "M", "S")
    _, _, axes = check_shape(_GROUPING, "centres", centres, *indices.shape[:2], "D")
    check_same_dtype(_GROUPING, "centres", centres, "features", features)
    if features.shape[1] < axes:
        raise ValueError(f"{_GROUPING}: features must begin with {axes} coordinates, got {features.shape[1]} channels")
    return TensorSpec((*features.shape[:2], *indices.shape[1:]), features.dtype)


@operator(
    constants=["indices", *_COUNTS],
    linear_in=["features"],
    folds=[{"features": 1, "output": 1}],
    check_values=lambda op, call: check_counts(call),
    known_as=_GROUPING,
)
def stack_group_points(
    features: Tensor, indices: Tensor, features_batch_cnt: Tensor, indices_batch_cnt: Tensor
) -> TensorSpec:
    _, channels = check_shape(_GROUPING, "features", features, "N", "C")
    count, samples = check_shape(_GROUPING, "indices", indices, "M", "S")
    check_float(_GROUPING, "features", features)
    check_indices(_GROUPING, "indices", indices)
    check_stacks(_GROUPING, features_batch_cnt=features_batch_cnt, indices_batch_cnt=indices_batch_cnt)
    return TensorSpec((count, channels, samples), features.dtype)


gather_points_backward = gradient_operator(gather_points, "features", constants=["features", "indices"])
stack_group_points_backward = gradient_operator(
    stack_group_points, "features", constants=["features", "indices", *_COUNTS]
)


@gather_points_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": gather_points(grad, call.indices)}


@stack_group_points_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": stack_group_points(grad, call.indices, call.features_batch_cnt, call.indices_batch_cnt)}


@group_around.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients, axes = {}, call.centres.shape[2]
    if "features" in call.needs:
        sums = gather_points_backward(grad, call.features, call.indices)
        gradients["features"] = side_by_side(sums[:, :axes] / call.radius, sums[:, axes:])
    if "centres" in call.needs:
        gradients["centres"] = grad[:, :axes].sum(3).transpose(1, 2) / -call.radius
    return gradients


@group_around.derivatives.tangent("features", "centres")
def _(call: Call, features: Tensor | None = None, centres: Tensor | None = None) -> Tensor:
    features = torch.zeros_like(call.features) if features is None else features
    return group_around(
        features, call.indices, torch.zeros_like(call.centres) if centres is None else centres, call.radius
    )
