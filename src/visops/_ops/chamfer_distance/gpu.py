from ..._engines.neighbours.gpu import find_nearest, planar
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype


def chamfer_distance(call: Call) -> None:
    real = geometry_dtype(call.xyz1, call.xyz2)
    first, second = planar(call.xyz1, real), planar(call.xyz2, real)
    find_nearest(call.dist1, call.idx1, first, second)
    find_nearest(call.dist2, call.idx2, second, first)
