from torch import Tensor

from ..._engines.polygons.shapes import count_rows, pairs_spec
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

_NAME = "convex_giou"


@operator(
    "giou",
    "slopes",
    constants=["slopes"],
    fallback="reference",
    folds=[{"pointsets": 0, "polygons": 0, "giou": 0, "slopes": 0}],
)
def convex_giou(pointsets: Tensor, polygons: Tensor) -> tuple[TensorSpec, TensorSpec]:
    counts = count_rows(_NAME, "pointsets", pointsets, 18), count_rows(_NAME, "polygons", polygons, 8)
    return pairs_spec(_NAME, pointsets, *counts, True), TensorSpec(pointsets.shape, pointsets.dtype)


# An operator, so that a second derivative raises.
convex_giou_backward = gradient_operator(convex_giou, "pointsets")
