from ..._engines.neighbours.gpu import find_nearest, planar
from ..._runtime.dispatch.schema import Call


def knn(call: Call) -> None:
    real = call.squares.dtype
    find_nearest(call.squares, call.indices, planar(call.center_xyz, real), planar(call.xyz, real))
