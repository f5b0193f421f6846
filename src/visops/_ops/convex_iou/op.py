from torch import Tensor

from ..._engines.polygons.shapes import count_rows, pair_folds, pairs_spec
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

_NAME = "convex_iou"


@operator(folds=pair_folds("pointsets", "polygons"))
def convex_iou(pointsets: Tensor, polygons: Tensor) -> TensorSpec:
    counts = count_rows(_NAME, "pointsets", pointsets, 18), count_rows(_NAME, "polygons", polygons, 8)
    return pairs_spec(_NAME, pointsets, *counts, False)
