"""The first points in each ball, by index. A small cloud is scanned in that order, and a large one through its tree."""

from typing import NamedTuple

from torch import Tensor

from ..._engines.neighbours.clouds import starts_of
from ..._engines.neighbours.cpu.tree import (
    NOBODY,
    WIDTH,
    Forest,
    Tree,
    cloud_of,
    distances_to,
    gaps_to,
    grow,
    indices_at,
    lanes_in,
    leaf_of,
    leaves_for,
    plant,
    starts_in_batch,
    tree_of,
)
from ..._runtime.cpu.language import (
    Lanes,
    Pointer,
    Scalar,
    Task,
    View,
    at,
    copy_run,
    fill,
    inline,
    int32,
    iota,
    kernel,
    load,
    minimum,
    noinline,
    retyped,
    scratch,
    splat,
    store_where,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, widened
from .op import check_counts, squared

_MOST_SCANNED = 1024
_ITEM_BALLS = 64
# Sixteen nodes for each level of the deepest tree, and one vector to spare.
_MOST_WAITING = 10 * WIDTH


class _Ball(NamedTuple):
    centre: Pointer
    # Squared.
    inner: Scalar
    outer: Scalar


def ball_query(call: Call) -> None:
    _query(call, None, starts_in_batch(call.center_xyz), 0)


def stack_ball_query(call: Call) -> None:
    check_counts("ball_query", call)
    starts = starts_of(call.xyz_batch_cnt, len(call.xyz))
    _query(call, starts, starts_of(call.center_xyz_batch_cnt, len(call.center_xyz)), -1)


def _query(call: Call, starts: Tensor | None, centre_starts: Tensor, empty_mark: int) -> None:
    real = geometry_dtype(call.xyz, call.center_xyz)
    forest, centres = plant(call.xyz, real, starts), widened(call.center_xyz, real).view(-1, 3)
    grow([forest], real, _MOST_SCANNED)
    radii = squared(call.min_radius), squared(call.max_radius)
    output = call.output.view(-1, call.sample_num)
    _search(-(-len(centres) // _ITEM_BALLS), output, forest, centres, centre_starts, radii, empty_mark, lanes_in(real))


@kernel
def _search(
    task: Task,
    output: View[int],
    forest: Forest,
    centres: View,
    starts: View[int],
    radii: tuple[float, float],
    empty_mark: int,
    lanes: Lanes,
) -> None:
    wanted, cloud = output.shape[1], 0
    hits, ranked = scratch(task, int32, 2 * wanted + 2 * WIDTH), scratch(task, int32, 2 * wanted + 2 * WIDTH)
    waiting = scratch(task, int32, _MOST_WAITING)
    for item in task:
        for row in range(item * _ITEM_BALLS, minimum((item + 1) * _ITEM_BALLS, centres.shape[0])):
            cloud = cloud_of(row, starts, cloud)
            tree, ball = tree_of(forest, cloud), _Ball(at(centres, row), lanes.dtype(radii[0]), lanes.dtype(radii[1]))
            found = 0
            if tree.size <= _MOST_SCANNED:
                for leaf in range(leaves_for(tree.size)):
                    found += _list_hits(hits + found, tree, leaf, ball, int32(NOBODY), lanes)
                    if found >= wanted:
                        break
            else:
                found = _walk(hits, ranked, wanted, waiting, tree, ball, lanes)
            found = minimum(found, wanted)
            copy_run(at(output, row), hits, found)
            fill(at(output, row, found), wanted - found, hits[0] if found else int32(0))
            if found == 0:
                output[row, 0] = empty_mark


@inline
def _list_hits(to: Pointer[int], tree: Tree, leaf: int, ball: _Ball, limit: int, lanes: Lanes) -> int:
    squares = distances_to(leaf_of(tree, leaf), ball.centre, 1, 3, lanes)
    indices = indices_at(tree.indices, leaf, lanes)
    is_hit = (squares >= ball.inner) & (squares < ball.outer) | (squares == 0)
    return store_where(to, indices, is_hit & (indices < limit))


@inline
def _walk(
    hits: Pointer[int], ranked: Pointer[int], wanted: int, waiting: Pointer[int], tree: Tree, ball: _Ball, lanes: Lanes
) -> int:
    """Once enough points are found, it skips the boxes that hold only later ones. So a full ball costs little more."""
    found, limit = 0, int32(NOBODY)
    count = _list_near(waiting, tree, tree.root, ball, limit, lanes)
    while count:
        count -= 1
        node = waiting[count]
        if tree.lowest[node] >= limit:
            continue
        if node >= tree.inner:
            count += _list_near(waiting + count, tree, node - tree.inner, ball, limit, lanes)
        else:
            found += _list_hits(hits + found, tree, node, ball, limit, lanes)
            if found >= 2 * wanted:
                _sort(hits, ranked, found, lanes)
                found, limit = wanted, hits[wanted - 1]
    _sort(hits, ranked, found, lanes)
    return found


@inline
def _list_near(to: Pointer[int], tree: Tree, group: int, ball: _Ball, limit: int, lanes: Lanes) -> int:
    """For a full ball, the node with the earliest point comes last. It is taken first, and rules out the others."""
    is_near = gaps_to(tree, group, ball.centre, ball.centre, 1, lanes) <= ball.outer
    nodes = iota(retyped(lanes, int32)) + int32(group * WIDTH)
    count = store_where(to, nodes, is_near & (indices_at(tree.lowest, group, lanes) < limit))
    for place in range(1, count if limit != NOBODY else 0):
        while place and tree.lowest[to[place - 1]] < tree.lowest[to[place]]:
            to[place - 1], to[place], place = to[place], to[place - 1], place - 1
    return count


@noinline
def _sort(hits: Pointer[int], ranked: Pointer[int], count: int, lanes: Lanes) -> None:
    """By counting the smaller ones, which takes no branches."""
    integers = retyped(lanes, int32)
    for first in range(0, count, WIDTH):
        some, ranks = load(hits + first, integers), splat(integers, 0)
        for i in range(count):
            ranks = where(some > hits[i], ranks + 1, ranks)
        for lane in range(minimum(WIDTH, count - first)):
            ranked[int32(ranks[lane])] = hits[first + lane]
    copy_run(hits, ranked, count)
