from ..._engines.neighbours.cpu.nearest import find_nearest
from ..._engines.neighbours.cpu.tree import grow, plant
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, summing_into


def chamfer_distance(call: Call) -> None:
    real = geometry_dtype(call.xyz1, call.xyz2)
    first, second = plant(call.xyz1, real), plant(call.xyz2, real)
    grow([first, second], real)
    for output, indices, queries, points in (
        (call.dist1, call.idx1, first, second),
        (call.dist2, call.idx2, second, first),
    ):
        with summing_into(output) as squares:
            find_nearest(squares[..., None], indices[..., None], queries, points, real)
