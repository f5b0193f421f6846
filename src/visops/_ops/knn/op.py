import torch
from torch import Tensor

from ..._engines.neighbours.clouds import MOST_DIMENSIONS, MOST_NEIGHBOURS, check_cloud
from ..._runtime.checks import check_range
from ..._runtime.dispatch.operator import operator
from ..._runtime.memory import TensorSpec, geometry_dtype

_TENSORS = "xyz", "center_xyz", "squares", "indices"


@operator("squares", "indices", constants=_TENSORS, folds=[dict.fromkeys(_TENSORS, 0)])
def knn(xyz: Tensor, center_xyz: Tensor, k: int) -> tuple[TensorSpec, TensorSpec]:
    batch, _, dimensions = check_cloud("knn", "xyz", xyz, "B", "N", "D")
    _, count, _ = check_cloud("knn", "center_xyz", center_xyz, batch, "M", dimensions)
    check_range("knn", "the number of coordinates", dimensions, 1, MOST_DIMENSIONS)
    check_range("knn", "k", k, 1, MOST_NEIGHBOURS)
    return TensorSpec((batch, count, k), geometry_dtype(xyz, center_xyz)), TensorSpec((batch, count, k), torch.int32)
