from ..._engines.polygons.cpu.pairs import compare
from ..._engines.polygons.shapes import HULL_IOU
from ..._runtime.cpu.language import Launch
from ..._runtime.dispatch.schema import Call


def convex_iou(call: Call) -> Launch:
    return compare(call.output, call.pointsets, call.polygons, HULL_IOU)
