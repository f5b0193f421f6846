import math

import torch
from torch import Tensor

from ..._ops.nms import op
from ..._runtime.checks import as_float, check_tensor
from ..._runtime.dispatch.eager import has_values
from ..._runtime.dispatch.lengths import trim
from .._fx import leaf


@leaf
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices that `visops.nms` keeps.

    It takes ``(n, 4)`` rows of ``(x1, y1, x2, y2)`` and ``(n,)`` scores, and returns ``(k,)`` int64 indices by falling
    score.
    """
    return _kept(boxes, scores, None, iou_threshold)


@leaf
def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """The indices that `visops.batched_nms` keeps.

    It takes ``(n, 4)`` rows of ``(x1, y1, x2, y2)`` and ``(n,)`` scores and classes, and returns ``(k,)`` int64 indices
    by falling score.
    """
    check_tensor("batched_nms", "boxes", boxes)
    # torchvision looks at nothing else if there are no boxes. A graph must serve any count, so it takes no short cut.
    if has_values(boxes) and boxes.numel() == 0:
        return boxes.new_empty(0, dtype=torch.int64)
    check_tensor("batched_nms", "idxs", idxs)
    return _kept(boxes, scores, idxs.long(), iou_threshold)


def _kept(boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> Tensor:
    check_tensor("nms", "boxes", boxes)
    threshold = as_float("nms", "iou_threshold", iou_threshold)
    if boxes.is_cpu and boxes.dtype != torch.float64 and 0 < threshold < 1:
        # torchvision's CPU code compares a float32 overlap with the unrounded threshold: so round that down.
        fraction, exponent = math.frexp(threshold)
        threshold = math.ldexp(math.floor(fraction * 2**24), exponent - 24)
    padded = op.nms(boxes, scores, labels, threshold, 0, 0.0, -1)
    return trim("nms", padded, padded)[0]
