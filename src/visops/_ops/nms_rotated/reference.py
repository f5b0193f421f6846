from torch import Tensor

from ..._engines.polygons.reference.pairs import compare
from ..._engines.polygons.shapes import QUADRILATERAL, RECTANGLE, of_boxes
from ..._engines.suppression.reference import suppress
from ..._runtime.dispatch.definitions import definition


@definition(padded_with=[-1])
def nms_rotated(dets: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, clockwise: bool) -> Tensor:
    comparison = of_boxes(RECTANGLE, "iou", clockwise)
    return suppress(dets, scores, labels, lambda box, others: compare(box, others, comparison, True) > iou_threshold)


@definition(padded_with=[-1])
def nms_quadri(dets: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float) -> Tensor:
    comparison = of_boxes(QUADRILATERAL)
    return suppress(dets, scores, labels, lambda box, others: compare(box, others, comparison, True) > iou_threshold)
