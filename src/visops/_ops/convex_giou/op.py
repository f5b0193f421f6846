from typing import Any

from torch import Tensor

from ..._engines.polygons.shapes import count_rows, pairs_spec
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "convex_giou"


@operator("giou", "slopes", saves=["slopes"], folds=[{"pointsets": 0, "polygons": 0, "giou": 0, "slopes": 0}])
def convex_giou(pointsets: Tensor, polygons: Tensor) -> tuple[TensorSpec, TensorSpec]:
    counts = count_rows(_NAME, "pointsets", pointsets, 18), count_rows(_NAME, "polygons", polygons, 8)
    return pairs_spec(_NAME, pointsets, *counts, True), TensorSpec(pointsets.shape, pointsets.dtype)


@convex_giou.derivatives.backward
def _(call: Call, grad: Tensor, grad_slopes: Tensor | None) -> dict[str, Any]:
    return {"pointsets": grad[:, None] * call.slopes} if grad_slopes is None else {}
