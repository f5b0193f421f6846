from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..._engines.polygons.examples import example_boxes, example_polygons
from ..._engines.polygons.forms import as_rows, from_corners
from ..._runtime.memory import sum_dtype
from . import op


def box_iou_rotated(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Tensor:
    """How much rotated boxes overlap. Disjoint boxes give exactly 0.

    A box whose ``w * h`` is below 1e-14 gives 0, and one that is not finite gives NaN. There is no gradient;
    `diff_iou_rotated_2d` has one.

    Args:
        bboxes1: ``(N, 5)`` rows of ``(cx, cy, w, h, angle)``, in radians. Further columns are ignored.
        bboxes2: ``(M, 5)``, likewise.
        mode: Divide the intersection by the union (``"iou"``) or by the first box's area (``"iof"``).
        aligned: Compare only row ``i`` with row ``i``.
        clockwise: Whether a positive angle turns a box clockwise in an image, whose y points down.

    Returns:
        ``(N, M)``, or ``(N,)`` if `aligned`, in the dtype of `bboxes1`.
    """
    return op.box_iou_rotated(as_rows(bboxes1, 5), as_rows(bboxes2, 5), str(mode), bool(aligned), bool(clockwise))


def box_iou_quadri(bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False) -> Tensor:
    """`box_iou_rotated` for quadrilaterals, which may be concave. One that crosses itself gives some value in [0, 1].

    Args:
        bboxes1: ``(N, 8)`` rows of four ``(x, y)`` corners, in order around the edge in either direction. Further
            columns are ignored.
        bboxes2: ``(M, 8)``, likewise.
        mode: ``"iou"`` or ``"iof"``.
        aligned: Compare only row ``i`` with row ``i``.

    Returns:
        ``(N, M)``, or ``(N,)`` if `aligned`.
    """
    return op.box_iou_quadri(as_rows(bboxes1, 8), as_rows(bboxes2, 8), str(mode), bool(aligned))


def boxes_overlap_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """The area that 3D boxes share when seen from above. There is no gradient.

    Args:
        boxes_a: ``(N, 7)`` rows of ``(x, y, z, dx, dy, dz, angle)``. A positive angle turns x towards y.
        boxes_b: ``(M, 7)``, likewise.

    Returns:
        ``(N, M)`` areas.
    """
    return op.boxes_overlap_bev(boxes_a, boxes_b)


def boxes_iou3d(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """The volume that 3D boxes share, over their union's or 1e-6 if that is more. There is no gradient.

    Args:
        boxes_a: ``(N, 7)`` rows of ``(x, y, z, dx, dy, dz, angle)``, with `z` at the box's middle.
        boxes_b: ``(M, 7)``, likewise.

    Returns:
        ``(N, M)``.
    """
    return op.boxes_iou3d(boxes_a, boxes_b)


def boxes_iou_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """`box_iou_rotated` for upright boxes that are then turned clockwise about their middles.

    Args:
        boxes_a: ``(N, 5)`` rows of ``(x1, y1, x2, y2, angle)``.
        boxes_b: ``(M, 5)``, likewise.

    Returns:
        ``(N, M)``.
    """
    rotated = from_corners("boxes_iou_bev", "boxes_a", boxes_a), from_corners("boxes_iou_bev", "boxes_b", boxes_b)
    return box_iou_rotated(*rotated).to(boxes_a.dtype)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for dtype in dict.fromkeys((sum_dtype(features.dtype), features.dtype)):
        boxes, solids, polygons = example_boxes(300, dtype), example_boxes(60, dtype, True), example_polygons(60, dtype)
        yield partial(box_iou_rotated, boxes[:40], boxes)
        yield partial(box_iou_rotated, boxes, boxes.flip(0), "iof", True)
        yield partial(box_iou_quadri, polygons, polygons[:7])
        yield partial(boxes_overlap_bev, solids[:20], solids)
        yield partial(boxes_iou3d, solids[:20], solids)
        yield partial(boxes_iou_bev, boxes[:20] + boxes.new_tensor([0, 0, 24, 24, 0]), boxes[:9] * 2)
