"""The sizes only repeat the tensors' shapes, and mmcv sums whatever `aggregate` says."""

# ruff: noqa: E741
from torch import Tensor

from ...._ops.assign_score_withk import op
from ..._buffers import add


def assign_score_withk_forward(
    point_features: Tensor,
    center_features: Tensor,
    scores: Tensor,
    knn_idx: Tensor,
    output: Tensor,
    B: int,
    N0: int,
    N1: int,
    M: int,
    K: int,
    O: int,
    aggregate: int,
) -> None:
    add(op.assign_score_withk, [output], scores, point_features, center_features, knn_idx)


def assign_score_withk_backward(
    grad_out: Tensor,
    point_features: Tensor,
    center_features: Tensor,
    scores: Tensor,
    knn_idx: Tensor,
    grad_point_features: Tensor,
    grad_center_features: Tensor,
    grad_scores: Tensor,
    B: int,
    N0: int,
    N1: int,
    M: int,
    K: int,
    O: int,
    aggregate: int,
) -> None:
    buffers = [grad_scores, grad_point_features, grad_center_features]
    add(op.assign_score_withk_backward, buffers, grad_out, scores, point_features, center_features, knn_idx)
