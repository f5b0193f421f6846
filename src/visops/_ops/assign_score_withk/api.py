from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import op


def assign_score_withk(
    scores: Tensor, point_features: Tensor, center_features: Tensor, knn_idx: Tensor, aggregate: str = "sum"
) -> Tensor:
    """PAConv's mixture: for each neighbour, its features less its centre's, summed over ``M`` kernels by its scores.

    Args:
        scores: ``(B, N1, K, M)``.
        point_features: ``(B, N0, M, O)``.
        center_features: ``(B, N0, M, O)``.
        knn_idx: ``(B, N1, K)``. The first of a row is the centre, and must be in ``[0, N0)``. Any other that is not
            gives 0.
        aggregate: Only ``"sum"``.

    Returns:
        ``(B, O, N1, K)``.
    """
    if aggregate != "sum":
        raise ValueError(f"assign_score_withk: aggregate must be 'sum', which mmcv computes for any, got {aggregate!r}")
    return op.assign_score_withk(scores, point_features, center_features, knn_idx)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    shapes = (2, 9, 5, 4), (2, 30, 4, 20), (2, 30, 4, 20)
    scores, points, centres = (torch.randn(shape).to(features.dtype).requires_grad_() for shape in shapes)
    yield partial(assign_score_withk, scores, points, centres, torch.randint(30, (2, 9, 5)))
