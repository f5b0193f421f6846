"""Each gives the kept boxes' indices by falling score, and then -1s."""

import torch
from torch import Tensor

from ..._engines.polygons.shapes import count_rows
from ..._engines.suppression.rules import check_scores, check_threshold
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

_suppression = operator("indices", constants=["dets", "scores", "labels", "indices"], fallback="host")


@_suppression
def nms_rotated(
    dets: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, clockwise: bool
) -> TensorSpec:
    return _indices_spec("nms_rotated", dets, 5, scores, labels, iou_threshold)


@_suppression
def nms_quadri(dets: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> TensorSpec:
    return _indices_spec("nms_quadri", dets, 8, scores, labels, iou_threshold)


def _indices_spec(
    op: str, dets: Tensor, columns: int, scores: Tensor, labels: Tensor | None, threshold: float
) -> TensorSpec:
    check_scores(op, count_rows(op, "dets", dets, columns, True), scores, labels)
    check_threshold(op, threshold)
    return TensorSpec(scores.shape, torch.int64)
