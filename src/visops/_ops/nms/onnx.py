"""ONNX's ``NonMaxSuppression``, on inputs from which all that it treats differently has been removed."""

import torch
from torch import Tensor

from ..._runtime.dispatch.onnx import node, size_from
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype


def nms(call: Call) -> Tensor:
    scores, labels, max_num = call.scores, call.labels, call.max_num
    scores = scores.to(sum_dtype(scores.dtype))
    order = _ranking(scores)
    eligible = (
        scores[order] > call.score_threshold if call.score_threshold > 0 else torch.ones_like(order, dtype=torch.bool)
    )
    # The node orders ties and NaN in its own way, so it gets the ranks as scores: from n down to 1, and 0 to leave out.
    count = torch.ones_like(order).sum()
    merits = (count - torch.arange(order.shape[0], device=order.device)).where(eligible, 0).float()[None]
    if labels is not None:
        classes = node("Unique", labels, dtype=torch.int64, shape=(size_from(count),))
        merits = merits.where(labels[order] == classes[:, None], 0)
    selected = node(
        "NonMaxSuppression",
        _proper(call.boxes[order].float(), call.offset)[None],
        merits[None],
        (count.clamp(max=max_num) if max_num > 0 else count)[None],
        merits.new_full((1,), min(call.iou_threshold, 1)),
        merits.new_full((1,), 0.5),
        dtype=torch.int64,
        shape=(size_from(count + 1), 3),
    )[:, 2]

    kept = torch.zeros_like(order).scatter(0, selected, torch.ones_like(selected))
    positions = kept.cumsum(0)
    wanted = (kept > 0) & (positions <= max_num) if max_num > 0 else kept > 0
    # All that are dropped land on a spare first entry.
    padded = torch.cat([order.new_full((1,), -1), torch.full_like(order, -1)])
    return padded.scatter(0, positions.where(wanted, 0), order)[1:]


def _ranking(scores: Tensor) -> Tensor:
    """``TopK`` is stable, but leaves NaN's place open."""
    keys = scores.double().clamp(max=torch.finfo(torch.float64).max).where(~scores.isnan(), torch.inf)
    return keys.topk(keys.shape[0]).indices


def _proper(boxes: Tensor, offset: int) -> Tensor:
    """The boxes with the offset in them. The node would turn an inverted box round, so those become empty."""
    near, far = boxes[:, :2], boxes[:, 2:] + offset
    sides = far - near
    has_area = (sides > 0) & (sides < torch.inf)
    return torch.cat([near, far], dim=1).where(has_area[:, :1] & has_area[:, 1:], 0)
