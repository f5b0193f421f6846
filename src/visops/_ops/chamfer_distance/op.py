from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._engines.neighbours.clouds import MOST_DIMENSIONS, check_cloud
from ..._runtime.checks import check_range
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, geometry_dtype

_NAME = "chamfer_distance"
_OUTPUTS = "dist1", "dist2", "idx1", "idx2"


@operator(
    *_OUTPUTS,
    saves=["xyz1", "xyz2", "idx1", "idx2"],
    constants=["idx1", "idx2"],
    folds=[dict.fromkeys(("xyz1", "xyz2", *_OUTPUTS), 0)],
)
def chamfer_distance(xyz1: Tensor, xyz2: Tensor) -> tuple[TensorSpec, TensorSpec, TensorSpec, TensorSpec]:
    batch, n, dimensions = check_cloud(_NAME, "xyz1", xyz1, "B", "n", "D")
    _, m, _ = check_cloud(_NAME, "xyz2", xyz2, batch, "m", dimensions)
    check_range(_NAME, "the number of coordinates", dimensions, 1, MOST_DIMENSIONS)
    first, second = TensorSpec((batch, n), xyz1.dtype), TensorSpec((batch, m), xyz2.dtype)
    return first, second, first._replace(dtype=torch.int32), second._replace(dtype=torch.int32)


def _places(nearest: Tensor, points: Tensor) -> Tensor:
    return nearest.long()[..., None].expand(-1, -1, points.shape[2])


def _gaps(points: Tensor, others: Tensor, nearest: Tensor, real: torch.dtype) -> Tensor:
    """From each point's nearest to itself."""
    # An empty set has no point 0.
    return points.to(real) - pad(others.to(real), (0, 0, 0, 1), value=torch.nan).gather(1, _places(nearest, points))


def _slopes(gaps: Tensor, factors: Tensor) -> Tensor:
    """Twice their product, or 0 for a point that has no nearest, whatever its factor is."""
    exists = (gaps * gaps).sum(2, keepdim=True) < torch.inf
    return 2 * gaps.where(exists, 0) * factors.where(exists, 0)


def _pulls(gaps: Tensor, grad: Tensor | None) -> Tensor:
    return torch.zeros_like(gaps) if grad is None else _slopes(gaps, grad[..., None])


def gradients(call: Call, grad1: Tensor | None, grad2: Tensor | None) -> dict[str, Any]:
    real = geometry_dtype(call.xyz1, call.xyz2)
    first = _pulls(_gaps(call.xyz1, call.xyz2, call.idx1, real), grad1)
    second = _pulls(_gaps(call.xyz2, call.xyz1, call.idx2, real), grad2)

    def less_the_others(own: Tensor, others: Tensor, nearest: Tensor) -> Tensor:
        return pad(own, (0, 0, 0, 1)).scatter_add(1, _places(nearest, own), -others)[:, :-1].contiguous()

    return {
        "xyz1": less_the_others(first, second, call.idx2).to(call.xyz1.dtype),
        "xyz2": less_the_others(second, first, call.idx1).to(call.xyz2.dtype),
    }


chamfer_distance.derivatives.backward(gradients)


@chamfer_distance.derivatives.tangent("xyz1", "xyz2")
def _(call: Call, xyz1: Tensor | None = None, xyz2: Tensor | None = None) -> tuple[Tensor, Tensor, None, None]:
    real = geometry_dtype(call.xyz1, call.xyz2)
    xyz1 = torch.zeros_like(call.xyz1) if xyz1 is None else xyz1
    xyz2 = torch.zeros_like(call.xyz2) if xyz2 is None else xyz2
    first = _slopes(_gaps(call.xyz1, call.xyz2, call.idx1, real), _gaps(xyz1, xyz2, call.idx1, real))
    second = _slopes(_gaps(call.xyz2, call.xyz1, call.idx2, real), _gaps(xyz2, xyz1, call.idx2, real))
    return first.sum(2).to(xyz1.dtype), second.sum(2).to(xyz2.dtype), None, None
