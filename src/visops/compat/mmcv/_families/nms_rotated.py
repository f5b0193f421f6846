from typing import Any

import torch
from torch import Tensor

from ...._ops import iou3d
from ...._ops.nms_rotated import op
from ...._runtime.checks import as_float, check_buffer, check_tensor
from ...._runtime.dispatch.lengths import trim
from ..._buffers import outside_autograd


def nms_rotated(dets: Tensor, scores: Tensor, order: Tensor, dets_sorted: Tensor, *settings: Any) -> Tensor:
    """From 1.7.2 on, the labels come before `iou_threshold` and `multi_label`. They are always in `dets` too."""
    if len(settings) not in (2, 3):
        raise TypeError(f"nms_rotated: it takes 6 or 7 arguments, got {4 + len(settings)}")
    threshold, multi_label = settings[-2:]
    threshold = as_float("nms_rotated", "iou_threshold", threshold)
    padded = op.nms_rotated(dets, scores, _labels("nms_rotated", dets, 5) if multi_label else None, threshold, True)
    return trim("nms_rotated", padded, padded)[0]


def nms_quadri(
    dets: Tensor, scores: Tensor, order: Tensor, dets_sorted: Tensor, iou_threshold: float, multi_label: bool
) -> Tensor:
    padded = op.nms_quadri(dets, scores, _labels("nms_quadri", dets, 8) if multi_label else None, iou_threshold)
    return trim("nms_quadri", padded, padded)[0]


def iou3d_nms3d_forward(boxes: Tensor, keep: Tensor, num_out: Tensor, nms_overlap_thresh: float) -> None:
    _deliver("nms3d", iou3d.padded_nms3d(boxes, _equal_scores(boxes), nms_overlap_thresh), keep, num_out)


def iou3d_nms3d_normal_forward(boxes: Tensor, keep: Tensor, num_out: Tensor, nms_overlap_thresh: float) -> None:
    _deliver("nms3d_normal", iou3d.padded_nms3d_normal(boxes, _equal_scores(boxes), nms_overlap_thresh), keep, num_out)


def _labels(function: str, dets: Tensor, column: int) -> Tensor:
    check_tensor(function, "dets", dets)
    if dets.dim() != 2 or dets.shape[1] <= column:
        raise ValueError(f"{function}: dets must end with a label after its {column} numbers, got {tuple(dets.shape)}")
    return dets[:, -1].long()


def _equal_scores(boxes: Tensor) -> Tensor:
    """The boxes come sorted, and equal scores keep that order."""
    check_tensor("nms3d", "boxes", boxes)
    return boxes.new_zeros(boxes.shape[:1], dtype=torch.float32)


def _deliver(function: str, padded: Tensor, keep: Tensor, num_out: Tensor) -> None:
    check_buffer(function, "keep", keep, padded.shape, torch.int64, padded.device)
    check_buffer(function, "num_out", num_out, (), torch.int64, padded.device)
    with outside_autograd():
        keep[...] = padded.clamp(min=0)
        num_out[...] = (padded >= 0).sum()
