"""How many boxes survive depends on the data, so these operators pad their results to one entry per box."""

import torch
from torch import Tensor

from ..._engines.suppression.rules import check_scores, check_threshold
from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

SOFT_METHODS = ("naive", "linear", "gaussian")


@operator("indices", constants=["boxes", "scores", "labels", "indices"], fallback="host")
def nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int,
    score_threshold: float,
    max_num: int,
) -> TensorSpec:
    """The kept boxes' indices by falling score, then -1s. `score_threshold` and `max_num` apply if positive."""
    _check_boxes("nms", boxes, scores, labels, offset)
    check_threshold("nms", iou_threshold)
    return TensorSpec(scores.shape, torch.int64)


@operator(
    "dets", "indices", constants=["boxes", "scores", "labels", "dets", "indices"], fallback="host", known_as="nms"
)
def nms_detections(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int,
    score_threshold: float,
    max_num: int,
) -> tuple[TensorSpec, TensorSpec]:
    """`nms`, after the kept boxes with their scores and then 0s, for calls that want no derivative."""
    indices = nms.describe(boxes, scores, labels, iou_threshold, offset, score_threshold, max_num)
    return TensorSpec((boxes.shape[0], 5), torch.promote_types(boxes.dtype, scores.dtype)), indices


@operator("decayed_scores", "indices", constants=["labels", "indices"], fallback="host", waits=True)
def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int,
    sigma: float,
    min_score: float,
    method: str,
) -> tuple[TensorSpec, TensorSpec]:
    """The kept boxes' new scores, then 0s, and their indices, then -1s."""
    _check_boxes("soft_nms", boxes, scores, labels, offset)
    check_threshold("soft_nms", iou_threshold)
    if method not in SOFT_METHODS:
        raise ValueError(f"soft_nms: method must be one of {', '.join(SOFT_METHODS)}, got {method!r}")
    if method == "gaussian" and not sigma > 0:
        raise ValueError(f"soft_nms: sigma must be positive, got {sigma}")
    return TensorSpec(scores.shape, scores.dtype), TensorSpec(scores.shape, torch.int64)


@operator("indices", "group_sizes", constants=["dets", "indices", "group_sizes"], fallback="host", waits=True)
def nms_match(dets: Tensor, iou_threshold: float) -> tuple[TensorSpec, TensorSpec]:
    """The groups joined end to end, and their sizes, then 0s."""
    check_shape("nms_match", "dets", dets, "n", 5)
    check_float("nms_match", "dets", dets)
    check_threshold("nms_match", iou_threshold)
    per_box = TensorSpec(dets.shape[:1], torch.int64)
    return per_box, per_box


def _check_boxes(op: str, boxes: Tensor, scores: Tensor, labels: Tensor | None, offset: int) -> None:
    check_shape(op, "boxes", boxes, "n", 4)
    check_float(op, "boxes", boxes)
    check_scores(op, boxes.shape[0], scores, labels)
    if offset not in (0, 1):
        raise ValueError(f"{op}: offset must be 0 or 1, got {offset}")
