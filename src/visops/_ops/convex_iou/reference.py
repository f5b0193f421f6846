from torch import Tensor

from ..._engines.polygons.reference.pairs import compare
from ..._engines.polygons.shapes import HULL_IOU, pair_axes
from ..._runtime.dispatch.definitions import definition


@definition(*pair_axes("pointsets", "polygons"), growth=lambda call: 128)
def convex_iou(pointsets: Tensor, polygons: Tensor) -> Tensor:
    return compare(pointsets, polygons, HULL_IOU)
