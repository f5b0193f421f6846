from torch import Tensor

from ..._engines.polygons.reference.pairs import compare
from ..._engines.polygons.shapes import QUADRILATERAL, RECTANGLE, of_boxes, pair_axes
from ..._runtime.dispatch.definitions import definition
from .comparisons import FOOTPRINT_AREA, SOLID_IOU

_of_solids = definition(*pair_axes("boxes_a", "boxes_b"), growth=lambda call: 32)


@definition(*pair_axes("bboxes1", "bboxes2"), growth=lambda call: 32)
def box_iou_rotated(bboxes1: Tensor, bboxes2: Tensor, mode: str, aligned: bool, clockwise: bool) -> Tensor:
    return compare(bboxes1, bboxes2, of_boxes(RECTANGLE, mode, clockwise), aligned)


@definition(*pair_axes("bboxes1", "bboxes2"), growth=lambda call: 64)
def box_iou_quadri(bboxes1: Tensor, bboxes2: Tensor, mode: str, aligned: bool) -> Tensor:
    return compare(bboxes1, bboxes2, of_boxes(QUADRILATERAL, mode), aligned)


@_of_solids
def boxes_overlap_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    return compare(boxes_a, boxes_b, FOOTPRINT_AREA)


@_of_solids
def boxes_iou3d(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    return compare(boxes_a, boxes_b, SOLID_IOU)
