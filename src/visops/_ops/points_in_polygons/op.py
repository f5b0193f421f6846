import torch
from torch import Tensor

from ..._engines.polygons.shapes import count_rows, pair_folds
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec

_NAME = "points_in_polygons"


@operator(constants=["points", "polygons", "output"], folds=pair_folds("points", "polygons"))
def points_in_polygons(points: Tensor, polygons: Tensor) -> TensorSpec:
    return TensorSpec(
        (count_rows(_NAME, "points", points, 2), count_rows(_NAME, "polygons", polygons, 8)), torch.float32
    )
