from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..._engines.polygons.examples import example_boxes
from ..._runtime.checks import check_float, check_shape, check_tensor
from . import op


def diff_iou_rotated_2d(box1: Tensor, box2: Tensor) -> Tensor:
    """The intersection over union of matching rotated boxes, differentiable in both.

    An edge that lies on the other box's counts half, so equal boxes have a gradient of 0, as disjoint ones do. Two
    boxes without area, or one that is not finite, give NaN and a gradient of 0.

    Args:
        box1: ``(B, N, 5)`` rows of ``(cx, cy, w, h, angle)``, clockwise in radians. Any leading dimensions will do.
        box2: The same shape.

    Returns:
        ``(B, N)``, in the dtype of `box1`.
    """
    return _of_matches("diff_iou_rotated_2d", {"box1": box1, "box2": box2}, 5)


def diff_iou_rotated_3d(box3d1: Tensor, box3d2: Tensor) -> Tensor:
    """`diff_iou_rotated_2d` for the volumes of 3D boxes.

    Args:
        box3d1: ``(B, N, 7)`` rows of ``(x, y, z, dx, dy, dz, angle)``, with `z` at the box's middle.
        box3d2: The same shape.

    Returns:
        ``(B, N)``.
    """
    return _of_matches("diff_iou_rotated_3d", {"box3d1": box3d1, "box3d2": box3d2}, 7)


def _of_matches(function: str, boxes: dict[str, Tensor], columns: int) -> Tensor:
    first, second = boxes.values()
    for name, tensor in boxes.items():
        check_tensor(function, name, tensor)
        check_shape(function, name, tensor, *first.shape[:-1], columns)
        check_float(function, name, tensor)
    return op.diff_iou_rotated(first.reshape(-1, columns), second.reshape(-1, columns)).view(first.shape[:-1])


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for function, solid in ((diff_iou_rotated_2d, False), (diff_iou_rotated_3d, True)):
        yield partial(function, *(example_boxes(300, features.dtype, solid)[None].requires_grad_() for _ in range(2)))
