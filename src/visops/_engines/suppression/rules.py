"""The checks and the result that all kinds of suppression share."""

import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.precision import side_by_side


def check_scores(op: str, count: int, scores: Tensor, labels: Tensor | None) -> None:
    check_shape(op, "scores", scores, count)
    check_float(op, "scores", scores)
    if labels is not None:
        check_shape(op, "labels", labels, count)
        if labels.dtype != torch.int64:
            raise TypeError(f"{op}: labels must be int64, got {labels.dtype}")


def check_threshold(op: str, iou_threshold: float) -> None:
    if not iou_threshold >= 0:
        raise ValueError(f"{op}: iou_threshold must be at least 0, got {iou_threshold}")


def detections(boxes: Tensor, kept_scores: Tensor, indices: Tensor) -> Tensor:
    return side_by_side(boxes.index_select(0, indices), kept_scores.unsqueeze(1))
