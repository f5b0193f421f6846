from ..._engines.polygons.cpu.pairs import compare
from ..._engines.polygons.shapes import QUADRILATERAL, RECTANGLE, of_boxes
from ..._runtime.cpu.language import Launch
from ..._runtime.dispatch.schema import Call
from .comparisons import FOOTPRINT_AREA, SOLID_IOU


def box_iou_rotated(call: Call) -> Launch:
    return compare(call.output, call.bboxes1, call.bboxes2, of_boxes(RECTANGLE, call.mode, call.clockwise))


def box_iou_quadri(call: Call) -> Launch:
    return compare(call.output, call.bboxes1, call.bboxes2, of_boxes(QUADRILATERAL, call.mode))


def boxes_overlap_bev(call: Call) -> Launch:
    return compare(call.output, call.boxes_a, call.boxes_b, FOOTPRINT_AREA)


def boxes_iou3d(call: Call) -> Launch:
    return compare(call.output, call.boxes_a, call.boxes_b, SOLID_IOU)
