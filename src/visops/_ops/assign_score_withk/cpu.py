"""The output channels lie in the lanes, and each centre's ``(K, O)`` tile is transposed on its way out or in."""

import torch

from ..._runtime.cpu.language import (
    Lanes,
    Task,
    View,
    at,
    clear,
    copy_matrix,
    fma,
    kernel,
    lanes_for,
    load,
    minimum,
    scratch,
    splat,
    store,
    total,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype, summing_into, widened
from .op import check_centres

_ITEM_CENTRES = 8
# Each takes the whole incoming gradient, so they are few.
_ITEM_KERNELS = 8


def assign_score_withk(call: Call) -> None:
    inputs, (batch, centres, _) = _inputs(call), call.knn_idx.shape
    _assign(batch * -(-centres // _ITEM_CENTRES), call.output, *inputs, _lanes(call))


def assign_score_withk_backward(call: Call) -> None:
    inputs, (batch, _, _, kernels) = _inputs(call), call.scores.shape
    with (
        summing_into(call.grad_scores) as scores,
        summing_into(call.grad_point_features) as points,
        summing_into(call.grad_center_features) as centres,
    ):
        gradients = scores, clear(points), clear(centres)
        _differentiate(batch * -(-kernels // _ITEM_KERNELS), *gradients, call.grad_output, *inputs, _lanes(call))


def _inputs(call: Call) -> tuple[torch.Tensor, ...]:
    check_centres(call)
    scores = widened(call.scores, sum_dtype(call.point_features.dtype))
    return scores, call.point_features.contiguous(), call.center_features.contiguous(), call.knn_idx.long()


def _lanes(call: Call) -> Lanes:
    """Two registers hide the latency of a sum."""
    return lanes_for(call.point_features.dtype, 2)


@kernel
def _assign(
    task: Task, output: View, scores: View, points: View, centres: View, indices: View[int], lanes: Lanes
) -> None:
    (_, count, kernels, channels), (_, rows, neighbours) = points.shape, indices.shape
    runs = (rows + _ITEM_CENTRES - 1) // _ITEM_CENTRES
    tile = scratch(task, lanes.dtype, _ITEM_CENTRES * neighbours * channels)
    for item in task:
        cloud, first = item // runs, item % runs * _ITEM_CENTRES
        pairs = minimum(_ITEM_CENTRES, rows - first) * neighbours
        for pair in range(pairs):
            row, neighbour = first + pair // neighbours, pair % neighbours
            index, weights = indices[cloud, row, neighbour], at(scores, cloud, row, neighbour)
            point, centre = at(points, cloud, index), at(centres, cloud, indices[cloud, row, 0])
            for c in range(0, channels, lanes.count):
                sums, left = splat(lanes, 0), channels - c
                for m in range(kernels if 0 <= index < count else 0):
                    place = m * channels + c
                    sums = fma(load(point + place, lanes, left) - load(centre + place, lanes, left), weights[m], sums)
                store(tile + pair * channels + c, sums, left)
        copy_matrix(at(output, cloud, 0, first), (1, rows * neighbours), tile, (channels, 1), pairs, channels)


@kernel
def _differentiate(
    task: Task,
    grad_scores: View,
    grad_points: View,
    grad_centres: View,
    grads: View,
    scores: View,
    points: View,
    centres: View,
    indices: View[int],
    lanes: Lanes,
) -> None:
    """An item owns some of the ``M`` kernels' share of all three gradients."""
    (_, count, kernels, channels), (_, rows, neighbours) = points.shape, indices.shape
    blocks, tile = (kernels + _ITEM_KERNELS - 1) // _ITEM_KERNELS, scratch(task, lanes.dtype, neighbours * channels)
    for item in task:
        cloud, first = item // blocks, item % blocks * _ITEM_KERNELS
        for row in range(rows if neighbours else 0):
            centre, steps = indices[cloud, row, 0], (grads.strides[1], grads.strides[3])
            copy_matrix(tile, (1, channels), at(grads, cloud, 0, row), steps, channels, neighbours)
            for neighbour in range(neighbours):
                index = indices[cloud, row, neighbour]
                for m in range(first, minimum(first + _ITEM_KERNELS, kernels)):
                    sums, score = splat(lanes, 0), scores[cloud, row, neighbour, m]
                    own, middle = at(points, cloud, index, m), at(centres, cloud, centre, m)
                    to_own, to_middle = at(grad_points, cloud, index, m), at(grad_centres, cloud, centre, m)
                    for c in range(0, channels if 0 <= index < count else 0, lanes.count):
                        left = channels - c
                        grad = load(tile + neighbour * channels + c, lanes, left)
                        sums = fma(grad, load(own + c, lanes, left) - load(middle + c, lanes, left), sums)
                        store(to_own + c, fma(grad, score, load(to_own + c, lanes, left)), left)
                        store(to_middle + c, fma(grad, -score, load(to_middle + c, lanes, left)), left)
                    grad_scores[cloud, row, neighbour, m] = total(sums)
