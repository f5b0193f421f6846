from ..._engines.neighbours.cpu.nearest import find_nearest
from ..._engines.neighbours.cpu.tree import grow, plant
from ..._runtime.dispatch.schema import Call


def knn(call: Call) -> None:
    real = call.squares.dtype
    points = plant(call.xyz, real)
    queries = points if call.center_xyz is call.xyz else plant(call.center_xyz, real)
    grow([points] if queries is points else [points, queries], real)
    find_nearest(call.squares, call.indices, queries, points, real)
