from torch import Tensor

from ..._engines.neighbours.reference import nearest
from ..._runtime.dispatch.definitions import definition


@definition(
    {"xyz": 0, "center_xyz": 0, "squares": 0, "indices": 0},
    {"center_xyz": 1, "squares": 1, "indices": 1},
    growth=lambda call: 1 + call.xyz.shape[1] // max(call.k, call.xyz.shape[2]) * 4,
)
def knn(xyz: Tensor, center_xyz: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return nearest(center_xyz, xyz, k)
