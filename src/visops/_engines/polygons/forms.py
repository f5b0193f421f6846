"""Other ways to write boxes."""

from torch import Tensor

from ..._runtime.checks import check_tensor
from ..._runtime.dispatch.precision import side_by_side
from ..._runtime.memory import sum_dtype
from .shapes import count_rows


def as_rows(boxes: Tensor, columns: int) -> Tensor:
    """A tensor that was made of an empty list has no columns. Anything else is left for the operator to check."""
    is_empty = isinstance(boxes, Tensor) and boxes.dim() == 1 and boxes.shape[0] == 0
    return boxes.reshape(0, columns) if is_empty else boxes


def widened(op: str, name: str, boxes: Tensor, columns: int) -> Tensor:
    """In at least float32, so that converting them narrows nothing."""
    check_tensor(op, name, boxes)
    count_rows(op, name, boxes, columns)
    return boxes.to(sum_dtype(boxes.dtype))


def from_corners(op: str, name: str, boxes: Tensor) -> Tensor:
    """``(x1, y1, x2, y2, angle)`` as ``(cx, cy, w, h, angle)``."""
    near, far, angle = widened(op, name, boxes, 5).split(2, dim=1)
    return side_by_side((near + far) * 0.5, far - near, angle)
