from torch import Tensor

from ...._ops.nms import api, op
from ...._runtime.checks import check_tensor
from ..._buffers import check_buffer


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    return op.kept_indices(boxes, scores, None, float(iou_threshold), offset, 0.0, -1)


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
    kept, indices = api.soft_nms(boxes, scores, iou_threshold, sigma, min_score, op.SOFT_METHODS[method], offset)
    dets[: len(kept)] = kept.detach()
    return indices


def nms_match(dets: Tensor, iou_threshold: float) -> list[list[int]]:
    return [group.tolist() for group in api.nms_match(dets, iou_threshold)]
