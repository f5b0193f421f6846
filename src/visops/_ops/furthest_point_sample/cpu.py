"""Each node of a cloud's tree knows its furthest point, and a new sample visits only the boxes that are nearer."""

import math
from typing import NamedTuple

from ..._engines.neighbours.cpu.tree import (
    NOBODY,
    WIDTH,
    Forest,
    Tree,
    distances_to,
    gaps_to,
    grow,
    indices_at,
    is_finite,
    lanes_in,
    leaf_of,
    leaves_for,
    plant,
    tree_of,
)
from ..._runtime.cpu.language import (
    Lanes,
    Pointer,
    Task,
    Vector,
    View,
    at,
    copy_run,
    fill,
    inline,
    int32,
    iota,
    kernel,
    largest,
    load,
    minimum,
    retyped,
    scratch,
    smallest,
    splat,
    store,
    store_where,
    where,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype
from .ties import thread_bits


class _Furthest(NamedTuple):
    """For each point or node: the squared distance from the samples, and the rank among equals, of its furthest."""

    reach: Pointer
    ranks: Pointer[int]


class _Ties(NamedTuple):
    bits: int
    rounds: int
    backwards: Pointer[int]


def furthest_point_sample(call: Call) -> None:
    real, (clouds, count, _) = sum_dtype(call.points.dtype), call.points.shape
    forest = plant(call.points, real)
    grow([forest], real)
    _sample(clouds, call.output, forest, count, thread_bits(count, call.tie_width), lanes_in(real))


def furthest_point_sample_with_dist(call: Call) -> None:
    (clouds, count, _), lanes = call.points.shape, lanes_in(sum_dtype(call.points.dtype))
    _sample_by_rows(clouds, call.output, call.points.contiguous(), thread_bits(count, call.tie_width), lanes)


@kernel
def _sample(task: Task, output: View[int], forest: Forest, count: int, bits: int, lanes: Lanes) -> None:
    shape, dimensions, ties = tree_of(forest, 0), forest.points.shape[1], _new_ties(task, count, bits)
    top = shape.inner + shape.root
    points, nodes = _new_furthest(task, count + WIDTH, lanes), _new_furthest(task, top + 1, lanes)
    visited, sample = scratch(task, int32, top + 1 + WIDTH), zeros(task, lanes.dtype, shape.axes)
    for cloud in task:
        tree, first = tree_of(forest, cloud), NOBODY
        for i in range(leaves_for(count) * WIDTH):
            index, x = tree.indices[i], leaf_of(tree, i // WIDTH)[i % WIDTH]
            points.reach[i] = math.inf if x == x else -math.inf
            points.ranks[i] = _rank_of(ties, index) if index != NOBODY else NOBODY
            first = minimum(first, index) if x == x else first
        for node in range(top + 1):
            nodes.reach[node], nodes.ranks[node] = -math.inf, NOBODY
            if node < leaves_for(count):
                _summarise(nodes, node, points, node, lanes)
            elif node >= tree.inner:
                _summarise(nodes, node, nodes, node - tree.inner, lanes)
        taken, cloud_points = 0, at(forest.points, cloud * count)
        while taken < output.shape[1] and nodes.reach[top] > 0:
            chosen = _index_of(ties, nodes.ranks[top]) if taken else first
            output[cloud, taken], taken = chosen, taken + 1
            copy_run(sample, cloud_points + chosen * dimensions, dimensions)
            _come_nearer(tree, sample, points, nodes, visited, lanes)
        for index in range(count if taken < output.shape[1] else 0):
            if taken < output.shape[1] and not is_finite(cloud_points + index * dimensions, dimensions):
                output[cloud, taken], taken = index, taken + 1
        fill(at(output, cloud, taken), output.shape[1] - taken, _index_of(ties, nodes.ranks[top]))


@inline
def _come_nearer(
    tree: Tree, sample: Pointer, points: _Furthest, nodes: _Furthest, visited: Pointer[int], lanes: Lanes
) -> None:
    """List the nodes that a sample may change, breadth first, and then renew them from the leaves up."""
    visited[0], count, done = tree.inner + tree.root, 1, 0
    while done < count:
        group, done = visited[done] - tree.inner, done + 1
        if group >= 0:
            is_near = gaps_to(tree, group, sample, sample, 1, lanes) < load(nodes.reach + group * WIDTH, lanes)
            count += store_where(visited + count, iota(retyped(lanes, int32)) + int32(group * WIDTH), is_near)
    for place in range(count - 1, -1, -1):
        node = visited[place]
        if node < tree.inner:
            _lower(points.reach + node * WIDTH, distances_to(leaf_of(tree, node), sample, 1, tree.axes, lanes))
            _summarise(nodes, node, points, node, lanes)
        else:
            _summarise(nodes, node, nodes, node - tree.inner, lanes)


@kernel
def _sample_by_rows(task: Task, output: View[int], matrices: View, bits: int, lanes: Lanes) -> None:
    count = matrices.shape[1]
    ties = _new_ties(task, count, bits)
    points = _new_furthest(task, count + WIDTH, lanes)
    best = _new_furthest(task, 1, lanes)
    for cloud in task:
        fill(points.reach + count, WIDTH, -math.inf)
        fill(points.ranks + count, WIDTH, NOBODY)
        chosen, waiting = count, 0
        for i in range(count - 1, -1, -1):
            is_placed = matrices[cloud, i, i] * 0 == 0
            points.reach[i], points.ranks[i] = math.inf if is_placed else -math.inf, _rank_of(ties, i)
            chosen = i if is_placed else chosen
        best.reach[0] = math.inf if chosen < count else -math.inf
        best.ranks[0] = _rank_of(ties, chosen if chosen < count else 0)
        for taken in range(output.shape[1]):
            chosen = _index_of(ties, best.ranks[0])
            if best.reach[0] <= 0:
                while waiting < count and matrices[cloud, waiting, waiting] * 0 == 0:
                    waiting += 1
                if waiting < count:
                    chosen, waiting = waiting, waiting + 1
            output[cloud, taken] = chosen
            furthest, ranks = splat(lanes, -math.inf), splat(retyped(lanes, int32), NOBODY)
            for i in range(0, count, WIDTH):
                _lower(points.reach + i, load(at(matrices, cloud, chosen, i), lanes, count - i))
                reach, own = load(points.reach + i, lanes), indices_at(points.ranks, i // WIDTH, lanes)
                wins = (reach > furthest) | ((reach == furthest) & (own < ranks))
                furthest, ranks = where(wins, reach, furthest), where(wins, own, ranks)
            _keep_best(best, 0, furthest, ranks)


@inline
def _new_furthest(task: Task, count: int, lanes: Lanes) -> _Furthest:
    return _Furthest(scratch(task, lanes.dtype, count), scratch(task, int32, count))


@inline
def _lower(reach: Pointer, squares: Vector) -> None:
    store(reach, minimum(squares, load(reach, squares.lanes)))


@inline
def _summarise(nodes: _Furthest, node: int, members: _Furthest, block: int, lanes: Lanes) -> None:
    _keep_best(nodes, node, load(members.reach + block * WIDTH, lanes), indices_at(members.ranks, block, lanes))


@inline
def _keep_best(nodes: _Furthest, node: int, reach: Vector, ranks: Vector) -> None:
    furthest = largest(reach)
    nodes.reach[node], nodes.ranks[node] = furthest, int32(smallest(where(reach == furthest, ranks, NOBODY)))


@inline
def _new_ties(task: Task, count: int, bits: int) -> _Ties:
    backwards = zeros(task, int32, 1 << bits)
    for thread in range(1, 1 << bits):
        backwards[thread] = backwards[thread >> 1] >> 1 | (thread & 1) << bits - 1
    return _Ties(bits, (count >> bits) + 1, backwards)


@inline
def _rank_of(ties: _Ties, index: int) -> int:
    return ties.backwards[index & (1 << ties.bits) - 1] * ties.rounds + (index >> ties.bits)


@inline
def _index_of(ties: _Ties, rank: int) -> int:
    return rank % ties.rounds << ties.bits | ties.backwards[rank // ties.rounds]
