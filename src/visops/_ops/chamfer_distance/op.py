from typing import Any

import torch
from torch import Tensor

from ..._engines.neighbours.clouds import MOST_DIMENSIONS, check_cloud
from ..._runtime.checks import check_in_range, check_range
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec
from .slopes import changes, pulls

_NAME = "chamfer_distance"
_OUTPUTS = "dist1", "dist2", "idx1", "idx2"
_BY_PAIR = dict.fromkeys(("xyz1", "xyz2", *_OUTPUTS), 0)
_OF_BACKWARD = "grad_dist1", "grad_dist2", "xyz1", "xyz2"


@operator(*_OUTPUTS, fallback="reference", constants=["idx1", "idx2"], folds=[_BY_PAIR])
def chamfer_distance(xyz1: Tensor, xyz2: Tensor) -> tuple[TensorSpec, TensorSpec, TensorSpec, TensorSpec]:
    batch, n, dimensions = check_cloud(_NAME, "xyz1", xyz1, "B", "n", "D")
    _, m, _ = check_cloud(_NAME, "xyz2", xyz2, batch, "m", dimensions)
    check_range(_NAME, "the number of coordinates", dimensions, 1, MOST_DIMENSIONS)
    first, second = TensorSpec((batch, n), xyz1.dtype), TensorSpec((batch, m), xyz2.dtype)
    return first, second, first._replace(dtype=torch.int32), second._replace(dtype=torch.int32)


def check_nearest(op: str, call: Call) -> None:
    for name, others in (("idx1", call.xyz2), ("idx2", call.xyz1)):
        check_in_range(op, name, getattr(call, name), max(others.shape[1], 1))


chamfer_distance_backward = gradient_operator(chamfer_distance, "xyz1", "xyz2", check_values=check_nearest)


@chamfer_distance.derivatives.tangent("xyz1", "xyz2")
def _(call: Call, xyz1: Tensor | None = None, xyz2: Tensor | None = None) -> tuple[Tensor, Tensor, None, None]:
    return *changes(call, (xyz1, xyz2)), None, None


@chamfer_distance_backward.derivatives.backward
def _(call: Call, *moves: Tensor | None) -> dict[str, Any]:
    gradients = *changes(call, moves), *pulls(call, (call.grad_dist1, call.grad_dist2), moves)
    return dict(zip(_OF_BACKWARD, gradients, strict=True))


@chamfer_distance_backward.derivatives.tangent(*_OF_BACKWARD)
def _(call: Call, **tangents: Tensor) -> tuple[Tensor, Tensor]:
    grad1, grad2, *moves = map(tangents.get, _OF_BACKWARD)
    by_grads, by_moves = pulls(call, (grad1, grad2)), pulls(call, (call.grad_dist1, call.grad_dist2), moves)
    return by_grads[0] + by_moves[0], by_grads[1] + by_moves[1]
