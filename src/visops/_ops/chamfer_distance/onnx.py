from torch import Tensor

from ..._engines.neighbours.reference import nearest
from ..._runtime.dispatch.schema import Call


def chamfer_distance(call: Call) -> tuple[Tensor, ...]:
    (dist1, idx1), (dist2, idx2) = nearest(call.xyz1, call.xyz2, 1), nearest(call.xyz2, call.xyz1, 1)
    return dist1[..., 0], dist2[..., 0], idx1[..., 0], idx2[..., 0]
