"""The nearest points. The queries have a tree too, and the sixteen in each of its leaves walk the other together."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    Lanes,
    Mask,
    Pointer,
    Task,
    Vector,
    View,
    at,
    fill,
    inline,
    int32,
    int64,
    iota,
    kernel,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    retyped,
    scratch,
    smallest,
    splat,
    store,
    trailing_zeros,
    where,
)
from .tree import (
    NOBODY,
    WIDTH,
    Forest,
    Tree,
    box_of,
    distances_to,
    gap_between,
    gaps_to,
    indices_at,
    lanes_in,
    leaf_of,
    leaves_for,
    tree_of,
)

_ITEM_LEAVES, _THREAD_NEIGHBOURS = 4, 1 << 10
# No tree is deeper.
_LEVELS = 9
# Leaving an insertion early costs a mispredicted branch, which is worth this many steps.
_STEPS_UNCHECKED = 8


class _Best(NamedTuple):
    """Each lane's nearest points so far, nearest first, in rows of `WIDTH`."""

    squares: Pointer
    indices: Pointer[int]
    k: int
    # The distances to each point of one leaf.
    offered: Pointer


class _Path(NamedTuple):
    """For each level down from the root: its group, and each box's distance until it has been visited."""

    groups: Pointer[int]
    gaps: Pointer


def find_nearest(squares: Tensor, indices: Tensor, queries: Forest, points: Forest, dtype: torch.dtype) -> None:
    """Fill ``(B, M, k)`` outputs."""
    clouds, count, _ = squares.shape
    runs = -(-count // (WIDTH * _ITEM_LEAVES))
    threads = 1 + squares.numel() // _THREAD_NEIGHBOURS
    _search(clouds * runs, squares, indices, queries, points, runs, lanes_in(dtype), threads=threads)


@kernel
def _search(
    task: Task, squares: View, indices: View[int], queries: Forest, points: Forest, runs: int, lanes: Lanes
) -> None:
    k = squares.shape[2]
    offered = scratch(task, lanes.dtype, WIDTH * WIDTH)
    best = _Best(scratch(task, lanes.dtype, k * WIDTH), scratch(task, int32, k * WIDTH), k, offered)
    path = _Path(scratch(task, int64, _LEVELS), scratch(task, lanes.dtype, _LEVELS * WIDTH))
    for item in task:
        cloud, first = item // runs, item % runs * _ITEM_LEAVES
        asking, tree = tree_of(queries, cloud), tree_of(points, cloud)
        for leaf in range(first, minimum(first + _ITEM_LEAVES, leaves_for(asking.size))):
            packet = leaf_of(asking, leaf)
            x = load(packet, lanes)
            fill(best.indices, k * WIDTH, 0)
            for slot in range(k):
                # No point is nearer than -1, so a lane without a query asks for no box.
                store(best.squares + slot * WIDTH, where(x == x, splat(lanes, math.inf), -1))
            _walk(tree, packet, box_of(asking, leaf), best, path, lanes)
            for lane in range(WIDTH):
                query = asking.indices[leaf * WIDTH + lane]
                if query != NOBODY:
                    found, distances = at(indices, cloud, query), at(squares, cloud, query)
                    for slot in range(k):
                        square = best.squares[slot * WIDTH + lane]
                        found[slot] = best.indices[slot * WIDTH + lane]
                        distances[slot] = where(square < 0, math.nan, square)


@inline
def _walk(tree: Tree, packet: Pointer, bounds: Pointer, best: _Best, path: _Path, lanes: Lanes) -> None:
    """Depth first, and the nearest box first."""
    level, reach = 0, lanes.dtype(math.inf)
    _enter(tree, path, level, tree.root, bounds, lanes)
    while level >= 0:
        gaps = load(path.gaps + level * WIDTH, lanes)
        gap = smallest(gaps)
        if gap > reach or gap == math.inf:
            level -= 1
            continue
        lane = trailing_zeros(mask_bits(gaps == gap))
        store(path.gaps + level * WIDTH, where(_only(lane, lanes), math.inf, gaps))
        node = path.groups[level] * WIDTH + lane
        if not mask_bits(_beats(_gaps_of_lanes(tree, node, packet, lanes), tree.lowest[node], best, best.k - 1)):
            continue
        if node >= tree.inner:
            level += 1
            _enter(tree, path, level, node - tree.inner, bounds, lanes)
        else:
            _visit(tree, node, packet, best, lanes)
            reach = largest(load(best.squares + (best.k - 1) * WIDTH, lanes))


@inline
def _only(lane: int, lanes: Lanes) -> Mask:
    return iota(retyped(lanes, int32)) == int32(lane)


@inline
def _enter(tree: Tree, path: _Path, level: int, group: int, bounds: Pointer, lanes: Lanes) -> None:
    path.groups[level] = group
    store(path.gaps + level * WIDTH, gaps_to(tree, group, bounds, bounds + WIDTH, 2 * WIDTH, lanes))


@inline
def _gaps_of_lanes(tree: Tree, node: int, packet: Pointer, lanes: Lanes) -> Vector:
    squares, box = splat(lanes, 0), box_of(tree, node)
    for axis in range(tree.axes):
        places = load(packet + axis * WIDTH, lanes)
        gap = gap_between(box[2 * axis * WIDTH] - places, places - box[(2 * axis + 1) * WIDTH])
        squares = squares + gap * gap
    return squares


@inline
def _beats(squares: Vector, index: int, best: _Best, slot: int) -> Mask:
    held = load(best.squares + slot * WIDTH, squares.lanes)
    return (squares < held) | ((squares == held) & (indices_at(best.indices, slot, squares.lanes) > index))


@inline
def _visit(tree: Tree, node: int, packet: Pointer, best: _Best, lanes: Lanes) -> None:
    """First find the points that may matter, since a branch for each could not be predicted."""
    leaf, reach, near = leaf_of(tree, node), load(best.squares + (best.k - 1) * WIDTH, lanes), 0
    for lane in range(WIDTH):
        squares = distances_to(packet, leaf + lane, WIDTH, tree.axes, lanes)
        store(best.offered + lane * WIDTH, squares)
        near |= (mask_bits(squares <= reach) != 0) << lane
    while near:
        lane, near = trailing_zeros(near), near & near - 1
        _insert(best, load(best.offered + lane * WIDTH, lanes), tree.indices[node * WIDTH + lane], lanes)


@inline
def _insert(best: _Best, squares: Vector, index: int, lanes: Lanes) -> None:
    slot = best.k - 1
    moves = _beats(squares, index, best, slot)
    held, holders = load(best.squares + slot * WIDTH, lanes), indices_at(best.indices, slot, lanes)
    while slot > 0 and (slot < _STEPS_UNCHECKED or mask_bits(moves)):
        passes = _beats(squares, index, best, slot - 1)
        next_held = load(best.squares + (slot - 1) * WIDTH, lanes)
        next_holders = indices_at(best.indices, slot - 1, lanes)
        store(best.squares + slot * WIDTH, maximum(next_held, minimum(squares, held)))
        store(best.indices + slot * WIDTH, where(passes, next_holders, where(moves, index, holders)))
        moves, held, holders, slot = passes, next_held, next_holders, slot - 1
    store(best.squares + slot * WIDTH, minimum(squares, held))
    store(best.indices + slot * WIDTH, where(moves, index, holders))
