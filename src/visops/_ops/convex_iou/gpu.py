from ..._engines.polygons.gpu.pairs import compare
from ..._engines.polygons.shapes import HULL_IOU
from ..._runtime.dispatch.schema import Call


def convex_iou(call: Call) -> None:
    compare(call.output, call.pointsets, call.polygons, HULL_IOU)
