from torch import Tensor

from ...._engines.polygons.shapes import MODES
from ...._ops.bbox_overlaps.op import bbox_overlaps as _upright
from ...._ops.box_iou_rotated import op
from ...._runtime.checks import check_shape, check_tensor
from ..._buffers import overwrite


def box_iou_rotated(boxes1: Tensor, boxes2: Tensor, ious: Tensor, mode_flag: int, aligned: bool) -> None:
    matrix = _unflattened("box_iou_rotated", ious, boxes1, boxes2, aligned)
    overwrite(op.box_iou_rotated, [matrix], boxes1, boxes2, _mode("box_iou_rotated", mode_flag), aligned, True)


def box_iou_quadri(boxes1: Tensor, boxes2: Tensor, ious: Tensor, mode_flag: int, aligned: bool) -> None:
    matrix = _unflattened("box_iou_quadri", ious, boxes1, boxes2, aligned)
    overwrite(op.box_iou_quadri, [matrix], boxes1, boxes2, _mode("box_iou_quadri", mode_flag), aligned)


def iou3d_boxes_overlap_bev_forward(boxes_a: Tensor, boxes_b: Tensor, ans_overlap: Tensor) -> None:
    overwrite(op.boxes_overlap_bev, [ans_overlap], boxes_a, boxes_b)


def bbox_overlaps(bboxes1: Tensor, bboxes2: Tensor, ious: Tensor, mode: int, aligned: bool, offset: int) -> None:
    overwrite(_upright, [ious], bboxes1, bboxes2, _mode("bbox_overlaps", mode), aligned, offset)


def _mode(function: str, flag: int) -> str:
    if flag not in (0, 1):
        raise ValueError(f"{function}: the mode must be 0 (iou) or 1 (iof), got {flag}")
    return MODES[flag]


def _unflattened(function: str, ious: Tensor, boxes1: Tensor, boxes2: Tensor, aligned: bool) -> Tensor:
    for name, tensor in (("boxes1", boxes1), ("boxes2", boxes2), ("ious", ious)):
        check_tensor(function, name, tensor)
    if aligned:
        return ious
    rows, columns = (check_shape(function, "the boxes", boxes, "n", "coordinates")[0] for boxes in (boxes1, boxes2))
    check_shape(function, "ious", ious, rows * columns)
    return ious.view(rows, columns)
