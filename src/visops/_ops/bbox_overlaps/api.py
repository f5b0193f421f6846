from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._engines.polygons.forms import as_rows
from ..._runtime.checks import as_int
from . import op

_NAME = "bbox_overlaps"


def bbox_overlaps(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, offset: int = 0
) -> Tensor:
    """How much upright boxes overlap. Two without area, or one that is not finite, give NaN and no gradient.

    Args:
        bboxes1: ``(N, 4)`` rows of ``(x1, y1, x2, y2)``.
        bboxes2: ``(M, 4)``, likewise.
        mode: Divide the intersection by the union (``"iou"``) or by the first box's area (``"iof"``).
        aligned: Compare only row ``i`` with row ``i``.
        offset: 0 or 1, added to every width and height.

    Returns:
        ``(N, M)``, or ``(N,)`` if `aligned`, in the dtype of `bboxes1`.
    """
    boxes = as_rows(bboxes1, 4), as_rows(bboxes2, 4)
    return op.bbox_overlaps(*boxes, str(mode), bool(aligned), as_int(_NAME, "offset", offset))


def examples(features: Tensor) -> Iterator[partial[Any]]:
    boxes = (1 + 9 * torch.rand(300, 2, 2)).cumsum(1).flatten(1).to(features.dtype)
    yield partial(bbox_overlaps, boxes[:20].requires_grad_(), boxes[20:])
    yield partial(bbox_overlaps, boxes, boxes.flip(0), "iof", True, 1)
