"""The derivatives in whole tensors. A call holds the two sets and their nearest indices."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype

# Something for each of the two sets. None stands for zeros.
Both = Sequence[Tensor | None]


def changes(call: Call, moves: Both) -> tuple[Tensor, Tensor]:
    """Of the distances, when the points move."""
    pairs = zip(_gaps(call, (call.xyz1, call.xyz2)), _gaps(call, moves), strict=True)
    first, second = (_twice_product(gaps, moved, gaps).sum(2) for gaps, moved in pairs)
    return first.to(call.xyz1.dtype), second.to(call.xyz2.dtype)


def pulls(call: Call, grads: Both, moves: Both | None = None) -> tuple[Tensor, Tensor]:
    """The gradients of the points or, with `moves`, how they change when the points move."""
    both = _gaps(call, (call.xyz1, call.xyz2))
    first, second = (
        torch.zeros_like(gaps) if grad is None else _twice_product(lever, grad[..., None], gaps)
        for lever, grad, gaps in zip(both if moves is None else _gaps(call, moves), grads, both, strict=True)
    )

    def less_the_others(own: Tensor, others: Tensor, nearest: Tensor, dtype: torch.dtype) -> Tensor:
        return pad(own, (0, 0, 0, 1)).scatter_add(1, _spread(nearest, own), -others)[:, :-1].contiguous().to(dtype)

    return (
        less_the_others(first, second, call.idx2, call.xyz1.dtype),
        less_the_others(second, first, call.idx1, call.xyz2.dtype),
    )


def _gaps(call: Call, places: Both) -> tuple[Tensor, Tensor]:
    """From each point's nearest to itself."""
    real = geometry_dtype(call.xyz1, call.xyz2)
    first, second = (
        torch.zeros_like(points, dtype=real) if given is None else given.to(real)
        for given, points in zip(places, (call.xyz1, call.xyz2), strict=True)
    )

    def picked(points: Tensor, nearest: Tensor) -> Tensor:
        # An empty set has no point 0.
        return pad(points, (0, 0, 0, 1), value=torch.nan).gather(1, _spread(nearest, points))

    return first - picked(second, call.idx1), second - picked(first, call.idx2)


def _twice_product(first: Tensor, second: Tensor, gaps: Tensor) -> Tensor:
    """Or 0, whatever the factors are, for a point whose gap shows that it has no nearest."""
    exists = (gaps * gaps).sum(2, keepdim=True) < torch.inf
    return 2 * first.where(exists, 0) * second.where(exists, 0)


def _spread(nearest: Tensor, points: Tensor) -> Tensor:
    return nearest.long()[..., None].expand(-1, -1, points.shape[2])
