from torch import Tensor

from ...._ops.nms import api, op
from ...._runtime.checks import check_tensor
from ...._runtime.dispatch.lengths import trim
from ...._runtime.dispatch.precision import side_by_side
from ..._buffers import check_buffer, outside_autograd


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    padded = op.nms(boxes, scores, None, iou_threshold, offset, 0.0, -1)
    return trim("nms", padded, padded)[0]


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    if method not in range(len(op.SOFT_METHODS)):
        raise ValueError(f"soft_nms: method must be 0 (naive), 1 (linear) or 2 (gaussian), got {method!r}")
    check_tensor("soft_nms", "boxes", boxes)
    check_buffer("soft_nms", "dets", dets, (*boxes.shape[:1], 5), boxes)
    with outside_autograd():
        settings = iou_threshold, offset, sigma, min_score, op.SOFT_METHODS[method]
        decayed_scores, padded = op.soft_nms(boxes, scores, None, *settings)
        kept = side_by_side(boxes[padded], decayed_scores[:, None].to(boxes.dtype))
        dets.copy_(kept.where(padded[:, None] >= 0, dets))
    return trim("soft_nms", padded, padded)[0]


def nms_match(dets: Tensor, iou_threshold: float) -> list[list[int]]:
    return [group.tolist() for group in api.nms_match(dets, iou_threshold)]
