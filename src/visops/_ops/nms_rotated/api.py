from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._engines.polygons.examples import example_boxes, example_polygons
from ..._engines.polygons.forms import as_rows
from ..._engines.suppression.rules import detections
from ..._runtime.checks import as_float, check_tensor
from ..._runtime.dispatch.lengths import trim
from . import op


def nms_rotated(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    """`nms` for rotated boxes, by `box_iou_rotated`. A box without area, or that is not finite, overlaps nothing.

    Args:
        dets: ``(n, 5)`` rows of ``(cx, cy, w, h, angle)``, in radians. Further columns are carried along.
        scores: ``(n,)``. Equal scores keep their input order, and NaN ranks first.
        iou_threshold: A box is dropped if its intersection over union with a kept box is above this.
        labels: ``(n,)`` whole numbers. Boxes with different labels never suppress each other.
        clockwise: Whether a positive angle turns a box clockwise in an image, whose y points down.

    Returns:
        The kept boxes by falling score, as ``(k, 6)`` rows that end with the score, and their ``(k,)`` int64 indices.
    """
    dets = as_rows(dets, 5)
    padded = op.nms_rotated(dets, scores, *_settings("nms_rotated", dets, labels, iou_threshold), bool(clockwise))
    return _kept("nms_rotated", dets, scores, padded)


def nms_quadri(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`nms_rotated` for quadrilaterals, by `box_iou_quadri`.

    Args:
        dets: ``(n, 8)`` rows of four ``(x, y)`` corners, in order around the edge.
        scores: ``(n,)``.
        iou_threshold: A quadrilateral is dropped if its intersection over union with a kept one is above this.
        labels: ``(n,)`` whole numbers. Different labels never suppress each other.

    Returns:
        ``(k, 9)`` rows that end with the score, and their ``(k,)`` int64 indices.
    """
    dets = as_rows(dets, 8)
    padded = op.nms_quadri(dets, scores, *_settings("nms_quadri", dets, labels, iou_threshold))
    return _kept("nms_quadri", dets, scores, padded)


def _settings(name: str, dets: Tensor, labels: Tensor | None, iou_threshold: float) -> tuple[Tensor | None, float]:
    if labels is not None:
        check_tensor(name, "dets", dets)
        check_tensor(name, "labels", labels)
        labels = labels.to(dets.device, torch.int64)
    return labels, as_float(name, "iou_threshold", iou_threshold)


def _kept(name: str, dets: Tensor, scores: Tensor, padded: Tensor) -> tuple[Tensor, Tensor]:
    (indices,) = trim(name, padded, padded)
    return detections(dets, scores.index_select(0, indices), indices), indices


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for dtype in dict.fromkeys((torch.float32, features.dtype)):
        # Enough for threads to share.
        boxes, scores, labels = example_boxes(1024, dtype), torch.rand(1024).to(dtype), torch.arange(1024) % 2
        yield partial(nms_rotated, boxes[:100], scores[:100], 0.3)
        yield partial(nms_rotated, boxes, scores, 0.1, labels)
        yield partial(nms_quadri, example_polygons(100, dtype), scores[:100], 0.3)
