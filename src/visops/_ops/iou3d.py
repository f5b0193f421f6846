"""Suppression of 3D boxes as seen from above, by way of `nms_rotated` and `nms`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._engines.polygons.examples import example_boxes
from .._engines.polygons.forms import from_corners, widened
from .._engines.suppression.rules import check_scores, check_threshold
from .._runtime.checks import as_float, as_int, check_tensor
from .._runtime.dispatch.lengths import trim
from .._runtime.dispatch.precision import side_by_side
from .nms.op import nms
from .nms_rotated.op import nms_rotated


def nms3d(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """`nms_rotated` of 3D boxes' footprints. It ignores ``z`` and ``dz``.

    Args:
        boxes: ``(n, 7)`` rows of ``(x, y, z, dx, dy, dz, angle)``. A positive angle turns x towards y.
        scores: ``(n,)``.
        iou_threshold: A box is dropped if its footprint's intersection over union with a kept one's is above this.

    Returns:
        The ``(k,)`` int64 indices of the kept boxes, by falling score.
    """
    return _unpadded("nms3d", padded_nms3d(boxes, scores, iou_threshold))


def nms3d_normal(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """`nms3d` with every angle taken as 0. It maps ``(n, 7)`` boxes and ``(n,)`` scores to ``(k,)`` indices."""
    return _unpadded("nms3d_normal", padded_nms3d_normal(boxes, scores, iou_threshold))


def nms_bev(
    boxes: Tensor, scores: Tensor, thresh: float, pre_max_size: int | None = None, post_max_size: int | None = None
) -> Tensor:
    """`nms_rotated` for upright boxes that are then turned clockwise about their middles.

    Args:
        boxes: ``(n, 5)`` rows of ``(x1, y1, x2, y2, angle)``.
        scores: ``(n,)``.
        thresh: The threshold of the intersection over union.
        pre_max_size: Only so many of the best boxes take part.
        post_max_size: The most boxes to keep.

    Returns:
        The ``(k,)`` int64 indices of the kept boxes, by falling score.
    """
    boxes = from_corners("nms_bev", "boxes", boxes)
    threshold = _threshold("nms_bev", boxes, scores, thresh)
    before, after = _limit("pre_max_size", pre_max_size), _limit("post_max_size", post_max_size)
    order = scores.argsort(descending=True, stable=True)[:before]
    padded = nms_rotated(boxes.index_select(0, order), scores.index_select(0, order), None, threshold, True)
    return order.index_select(0, _unpadded("nms_bev", padded[:after]))


def nms_normal_bev(boxes: Tensor, scores: Tensor, thresh: float) -> Tensor:
    """`nms_bev` with every angle taken as 0. It maps ``(n, 5)`` boxes and ``(n,)`` scores to ``(k,)`` indices."""
    boxes = widened("nms_normal_bev", "boxes", boxes, 5)
    threshold = _threshold("nms_normal_bev", boxes, scores, thresh)
    return _unpadded("nms_normal_bev", nms(boxes[:, :4], scores, None, threshold, 0, 0.0, -1))


def padded_nms3d(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    boxes = widened("nms3d", "boxes", boxes, 7)
    footprints = side_by_side(boxes[:, :2], boxes[:, 3:5], boxes[:, 6:])
    return nms_rotated(footprints, scores, None, _threshold("nms3d", boxes, scores, iou_threshold), True)


def padded_nms3d_normal(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    # The upright `nms` takes corners, which would round a small box that is far from the origin.
    boxes = widened("nms3d_normal", "boxes", boxes, 7)
    footprints = side_by_side(boxes[:, :2], boxes[:, 3:5], torch.zeros_like(boxes[:, 6:]))
    return nms_rotated(footprints, scores, None, _threshold("nms3d_normal", boxes, scores, iou_threshold), True)


def _threshold(name: str, boxes: Tensor, scores: Tensor, threshold: float) -> float:
    check_tensor(name, "scores", scores)
    check_scores(name, boxes.shape[0], scores, None)
    threshold = as_float(name, "iou_threshold", threshold)
    check_threshold(name, threshold)
    return threshold


def _limit(name: str, size: int | None) -> int | None:
    size = None if size is None else as_int("nms_bev", name, size)
    if size is not None and size < 0:
        raise ValueError(f"nms_bev: {name} must be None or at least 0, got {size}")
    return size


def _unpadded(name: str, padded: Tensor) -> Tensor:
    return trim(name, padded, padded)[0]


def examples(features: Tensor) -> Iterator[partial[Any]]:
    solids, scores = example_boxes(100, features.dtype, True), torch.rand(100).to(features.dtype)
    corners = torch.cat([solids[:, :2], solids[:, :2] + solids[:, 3:5], solids[:, 6:]], dim=1)
    for function, boxes in ((nms3d, solids), (nms3d_normal, solids), (nms_bev, corners), (nms_normal_bev, corners)):
        yield partial(function, boxes, scores, 0.3)
