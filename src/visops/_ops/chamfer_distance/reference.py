from torch import Tensor

from ..._engines.neighbours.reference import nearest
from ..._runtime import memory
from ..._runtime.dispatch.schema import Call
from .op import check_nearest
from .slopes import pulls


def chamfer_distance(call: Call) -> None:
    _one_way(call.dist1, call.idx1, call.xyz1, call.xyz2)
    _one_way(call.dist2, call.idx2, call.xyz2, call.xyz1)


def chamfer_distance_backward(call: Call) -> None:
    check_nearest("chamfer_distance", call)
    call.grad_xyz1[...], call.grad_xyz2[...] = pulls(call, (call.grad_dist1, call.grad_dist2))


def _one_way(squares: Tensor, indices: Tensor, queries: Tensor, points: Tensor) -> None:
    step = memory.rows_in_chunk(points.numel())
    for some in memory.slices(queries.shape[1], step):
        squares[:, some, None], indices[:, some, None] = nearest(queries[:, some], points, 1)
