import math
from typing import NamedTuple

from torch import Tensor

from ..._engines.neighbours.cpu.nearest import find_nearest
from ..._engines.neighbours.cpu.tree import grow, plant
from ..._runtime.cpu.language import Task, View, as_view, at, fill, inline, kernel
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, summing_into, widened
from .op import check_nearest

_THREAD_POINTS = 1 << 12


class _Set(NamedTuple):
    gradients: View
    points: View
    grads: View
    nearest: View[int]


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


def chamfer_distance_backward(call: Call) -> None:
    check_nearest("chamfer_distance", call)
    real, threads = geometry_dtype(call.xyz1, call.xyz2), 1 + (call.idx1.numel() + call.idx2.numel()) // _THREAD_POINTS
    with summing_into(call.grad_xyz1, real) as grad1, summing_into(call.grad_xyz2, real) as grad2:
        first = _set(grad1, call.xyz1, call.grad_dist1, call.idx1)
        second = _set(grad2, call.xyz2, call.grad_dist2, call.idx2)
        _differentiate(len(call.xyz1), first, second, threads=threads)


def _set(gradients: Tensor, points: Tensor, grads: Tensor, nearest: Tensor) -> _Set:
    real = gradients.dtype
    return _Set(as_view(gradients), as_view(widened(points, real)), as_view(grads.to(real)), as_view(nearest))


@kernel
def _differentiate(task: Task, first: _Set, second: _Set) -> None:
    (_, n, dimensions), m = first.points.shape, second.points.shape[1]
    for cloud in task:
        fill(at(first.gradients, cloud), n * dimensions, 0)
        fill(at(second.gradients, cloud), m * dimensions, 0)
        if n and m:
            _pull(first, second, cloud)
            _pull(second, first, cloud)


@inline
def _pull(own: _Set, other: _Set, cloud: int) -> None:
    _, count, dimensions = own.points.shape
    for i in range(count):
        nearest, square = own.nearest[cloud, i], own.points.dtype(0)
        point, target = at(own.points, cloud, i), at(other.points, cloud, nearest)
        for axis in range(dimensions):
            square += (point[axis] - target[axis]) * (point[axis] - target[axis])
        if square < math.inf:
            to_point, to_target = at(own.gradients, cloud, i), at(other.gradients, cloud, nearest)
            for axis in range(dimensions):
                pull = 2 * (point[axis] - target[axis]) * own.grads[cloud, i]
                to_point[axis] += pull
                to_target[axis] -= pull
