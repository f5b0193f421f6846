"""Searches by comparing all pairs."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._runtime.dispatch.onnx import is_exporting
from ..._runtime.memory import geometry_dtype

_NOBODY = 2**31 - 1


def is_placed(points: Tensor) -> Tensor:
    return (points.abs() < torch.inf).all(-1)


def squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """``(..., M, N)``, infinite where either point is not finite."""
    real = geometry_dtype(queries, points)
    gaps = (q[..., None] - p[..., None, :] for q, p in zip(queries.to(real).unbind(-1), points.to(real).unbind(-1)))  # noqa: B905
    squares = (gap * gap for gap in gaps)
    distances = sum(squares, next(squares))
    return distances.where(distances < torch.inf, torch.inf)


def first_marked(marks: Tensor, count: int) -> Tensor:
    """The first indices along the last dimension that are marked, and then -1s."""
    indices = torch.arange(marks.shape[-1], dtype=torch.int32, device=marks.device).where(marks, _NOBODY)
    first = pad(indices, (0, count), value=_NOBODY).topk(count, largest=False).values
    return first.where(first != _NOBODY, -1)


def nearest(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The squared distances and indices of each query's nearest points, ``(B, M, k)``."""
    distances = squared_distances(queries, pad(points, (0, 0, 0, k), value=torch.inf))
    if is_exporting():
        # ONNX's TopK puts the lower index first among equals. PyTorch's does not.
        squares, indices = distances.topk(k, largest=False)
    else:
        squares, indices = distances.min(-1, keepdim=True) if k == 1 else distances.sort(stable=True)
    squares, indices = squares[..., :k], indices[..., :k]
    return squares.where(is_placed(queries)[..., None], torch.nan), indices.where(squares < torch.inf, 0)
