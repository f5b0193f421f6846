"""Each step depends on the last one's result, so the loops run on the CPU whatever the device."""

from typing import Any

import torch
from torch import Tensor

from ..._engines.suppression.reference import on_host, suppress
from ..._runtime.dispatch.definitions import definition


@definition(padded_with=[-1])
def nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int,
    score_threshold: float,
    max_num: int,
) -> Tensor:
    return suppress(
        boxes, scores, labels, lambda box, others: _iou(box, others, offset) > iou_threshold, score_threshold, max_num
    )


@definition(padded_with=[0, -1])
def nms_detections(boxes: Tensor, scores: Tensor, **settings: Any) -> tuple[Tensor, Tensor]:
    indices = nms.function(boxes, scores, **settings)
    return torch.cat([boxes, scores[:, None]], dim=1)[indices], indices


@definition(padded_with=[0, -1])
def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int,
    sigma: float,
    min_score: float,
    method: str,
) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(boxes.dtype, scores.dtype)
    boxes, scores = on_host(boxes.to(dtype)), on_host(scores.to(dtype)).clone()
    classes = torch.zeros_like(scores) if labels is None else labels.cpu()
    waiting = torch.arange(len(scores), device="cpu")
    kept: list[int] = []
    while len(waiting):
        best = int(waiting[scores[waiting].argmax()])
        kept.append(best)
        waiting = waiting[waiting != best]
        rivals = waiting[classes[waiting] == classes[best]]
        iou = _iou(boxes[best], boxes[rivals], offset)
        if method == "gaussian":
            scores[rivals] *= torch.exp(-iou * iou / sigma)
        else:
            scores[rivals] *= torch.where(iou >= iou_threshold, 1 - iou if method == "linear" else 0, 1)
        waiting = waiting[~(scores[waiting] < min_score)]
    if labels is not None:
        # Already so unless scores are negative, which decay raises.
        ranks = scores.argsort(descending=True, stable=True).argsort().tolist()
        kept.sort(key=ranks.__getitem__)
    return scores[kept], _indices(kept)


@definition(padded_with=[-1, 0])
def nms_match(dets: Tensor, iou_threshold: float) -> tuple[Tensor, Tensor]:
    boxes, scores = on_host(dets[:, :4]), on_host(dets[:, 4])
    waiting = scores.argsort(descending=True, stable=True)
    groups = []
    while len(waiting):
        leader, waiting = int(waiting[0]), waiting[1:]
        joins = _iou(boxes[leader], boxes[waiting], 0) >= iou_threshold
        groups.append([leader, *waiting[joins].tolist()])
        waiting = waiting[~joins]
    return _indices([box for group in groups for box in group]), _indices([len(group) for group in groups])


def _iou(box: Tensor, others: Tensor, offset: int) -> Tensor:
    """0 wherever the ratio is undefined: for boxes without area, and for coordinates that are not finite."""
    sides = torch.minimum(box[2:], others[:, 2:]) - torch.maximum(box[:2], others[:, :2]) + offset
    shared = sides.clamp(min=0).prod(-1)
    iou = shared / (_area(box, offset) + _area(others, offset) - shared)
    return iou.where(iou > 0, 0)


def _area(boxes: Tensor, offset: int) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2] + offset).prod(-1)


def _indices(values: list[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int64, device="cpu")
