"""Other ways to write a rotated box. The results are at least float32, so that converting narrows nothing."""

from torch import Tensor

from ..._runtime.checks import check_tensor
from ..._runtime.dispatch.precision import side_by_side
from ..._runtime.memory import sum_dtype
from .shapes import count_rows


def widened(op: str, name: str, boxes: Tensor, columns: int) -> Tensor:
    check_tensor(op, name, boxes)
    count_rows(op, name, boxes, columns)
    return boxes.to(sum_dtype(boxes.dtype))


def from_corners(op: str, name: str, boxes: Tensor) -> Tensor:
    """``(x1, y1, x2, y2, angle)`` as ``(cx, cy, w, h, angle)``."""
    near, far, angle = widened(op, name, boxes, 5).split(2, dim=1)
    return side_by_side((near + far) * 0.5, far - near, angle)
