"""These have no derivative rule, so asking for a gradient raises."""

from torch import Tensor

from ..._engines.polygons.shapes import check_mode, count_rows, pair_folds, pairs_spec
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec


@operator()
def box_iou_rotated(bboxes1: Tensor, bboxes2: Tensor, mode: str, aligned: bool, clockwise: bool) -> TensorSpec:
    return _overlaps_spec("box_iou_rotated", bboxes1, bboxes2, 5, mode, aligned)


@operator()
def box_iou_quadri(bboxes1: Tensor, bboxes2: Tensor, mode: str, aligned: bool) -> TensorSpec:
    return _overlaps_spec("box_iou_quadri", bboxes1, bboxes2, 8, mode, aligned)


@operator(folds=pair_folds("boxes_a", "boxes_b"))
def boxes_overlap_bev(boxes_a: Tensor, boxes_b: Tensor) -> TensorSpec:
    return _solids_spec("boxes_overlap_bev", boxes_a, boxes_b)


@operator(folds=pair_folds("boxes_a", "boxes_b"))
def boxes_iou3d(boxes_a: Tensor, boxes_b: Tensor) -> TensorSpec:
    return _solids_spec("boxes_iou3d", boxes_a, boxes_b)


def _overlaps_spec(op: str, bboxes1: Tensor, bboxes2: Tensor, columns: int, mode: str, aligned: bool) -> TensorSpec:
    check_mode(op, mode)
    counts = count_rows(op, "bboxes1", bboxes1, columns, True), count_rows(op, "bboxes2", bboxes2, columns, True)
    return pairs_spec(op, bboxes1, *counts, aligned)


def _solids_spec(op: str, boxes_a: Tensor, boxes_b: Tensor) -> TensorSpec:
    return pairs_spec(op, boxes_a, count_rows(op, "boxes_a", boxes_a, 7), count_rows(op, "boxes_b", boxes_b, 7), False)
