from torch import Tensor

from ..._engines.polygons.shapes import count_rows
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

# Areas tie if they differ by no more than this many units in the last place of ``(w + h) ** 2``.
TIE = 2


@operator(folds=[{"pointsets": 0, "output": 0}])
def min_area_polygons(pointsets: Tensor) -> TensorSpec:
    return TensorSpec((count_rows("min_area_polygons", "pointsets", pointsets, 18), 8), pointsets.dtype)
