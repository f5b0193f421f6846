"""Building the trees, and measuring distances to their parts.

A leaf holds sixteen points of the order in `ordering`, one in each lane. A group holds the boxes of sixteen nodes
likewise. The nodes are numbered through the groups: first the leaves, and then one for each group, so the last group
is the root's. A box's distance is rounded as a point's is, so it never exceeds that of a point inside.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    Lanes,
    Opaque,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    as_view,
    at,
    fill,
    inline,
    int32,
    kernel,
    lanes_of,
    largest,
    load,
    maximum,
    minimum,
    prefetch,
    retyped,
    smallest,
    splat,
    where,
    workspace,
)
from ...._runtime.memory import TensorSpec, widened
from .ordering import AHEAD, new_sorter, sort_by_place

WIDTH = 16
# The index of a leaf's spare lanes. Those, and points that are not finite, lie at NaN.
NOBODY = 2**31 - 1
_THREAD_POINTS = 1 << 11
_MOST_UNSORTED = 64


class Forest(NamedTuple):
    """A stack of clouds with their trees. It has one layout and two dtypes, so the searches compile seldom."""

    points: View
    starts: View[int]
    # (leaves, axes, WIDTH), with zeros up to three axes, and each lane's index in its cloud.
    leaves: View
    indices: View[int]
    # (groups, axes, low and high, WIDTH), and the lowest index in each box.
    boxes: View
    lowest: View[int]


class Tree(NamedTuple):
    leaves: Pointer
    indices: Pointer[int]
    boxes: Pointer
    lowest: Pointer[int]
    axes: int
    size: int
    # The node that stands for the first group, and the root's group.
    inner: int
    root: int


def lanes_in(dtype: torch.dtype) -> Lanes:
    return lanes_of(dtype, WIDTH)


def starts_in_batch(points: Tensor) -> Tensor:
    """The starts of a batch of clouds, taken as a stack."""
    return torch.arange(len(points) + 1, device="cpu") * points.shape[1]


def plant(points: Tensor, dtype: torch.dtype, starts: Tensor | None = None) -> Forest:
    """Room for the trees of a batch of clouds, or of a stack with these starts."""
    if starts is None:
        starts, points = starts_in_batch(points), points.flatten(0, 1)
    clouds, (rows, dimensions) = len(starts) - 1, points.shape
    leaves, groups, axes = rows // WIDTH + clouds, rows // (WIDTH * (WIDTH - 1)) + 2 * clouds, max(dimensions, 3)
    specs = (
        TensorSpec((leaves, axes, WIDTH), dtype),
        TensorSpec((leaves, WIDTH), torch.int32),
        TensorSpec((groups, axes, 2, WIDTH), dtype),
        TensorSpec((groups, WIDTH), torch.int32),
    )
    parts: list[View[Opaque]] = [as_view(part) for part in (widened(points, dtype), starts, *map(workspace, specs))]
    return Forest(*parts)


def grow(forests: list[Forest], dtype: torch.dtype, most_unsorted: int = _MOST_UNSORTED) -> None:
    """Build the trees of forests with equally many clouds. A small cloud keeps its order, and is in effect scanned."""
    clouds, rows = forests[0].starts.shape[0] - 1, sum(forest.points.shape[0] for forest in forests)
    threads = 1 + rows // _THREAD_POINTS
    _grow(len(forests) * clouds, forests, len(forests), most_unsorted, lanes_in(dtype), threads=threads)


@kernel
def _grow(task: Task, forests: Pointer[Forest], count: int, most_unsorted: int, lanes: Lanes) -> None:
    clouds, dimensions, longest = forests[0].starts.shape[0] - 1, forests[0].points.shape[1], 0
    for number in range(count):
        longest = maximum(longest, longest_cloud(forests[number]))
    sorter = new_sorter(task, longest, dimensions, lanes)
    for item in task:
        forest, cloud = forests[item // clouds], item % clouds
        tree, points = tree_of(forest, cloud), at(forest.points, forest.starts[cloud])
        placed = _list_finite_first(tree, points, dimensions)
        if tree.size > most_unsorted:
            sort_by_place(sorter, tree.indices, placed, points, dimensions, lanes)
        _fill_leaves(tree, placed, points, dimensions)
        _fill_boxes(tree, lanes)


@inline
def longest_cloud(forest: Forest) -> int:
    longest = 0
    for cloud in range(forest.starts.shape[0] - 1):
        longest = maximum(longest, forest.starts[cloud + 1] - forest.starts[cloud])
    return longest


@inline
def cloud_of(row: int, starts: View[int], guess: int) -> int:
    while not starts[guess] <= row < starts[guess + 1]:
        guess += 1 if row >= starts[guess] else -1
    return guess


@inline
def tree_of(forest: Forest, cloud: int) -> Tree:
    start = forest.starts[cloud]
    size = forest.starts[cloud + 1] - start
    leaf = start // WIDTH + cloud
    group = start // (WIDTH * (WIDTH - 1)) + 2 * cloud
    root = maximum(leaves_for(size) - 2, 0) // (WIDTH - 1)
    return Tree(
        at(forest.leaves, leaf),
        at(forest.indices, leaf),
        at(forest.boxes, group),
        at(forest.lowest, group),
        forest.leaves.shape[1],
        size,
        (WIDTH - 1) * (root + 1) + 1,
        root,
    )


@inline
def leaves_for(points: int) -> int:
    return (points + WIDTH - 1) // WIDTH


@inline
def leaf_of(tree: Tree, node: int) -> Pointer:
    return tree.leaves + node * tree.axes * WIDTH


@inline
def box_of(tree: Tree, node: int) -> Pointer:
    """The low end on the first axis. The high end and the other axes follow, `WIDTH` apart."""
    return tree.boxes + (node & -WIDTH) * tree.axes * 2 + (node & WIDTH - 1)


@inline
def indices_at(indices: Pointer[int], node: int, lanes: Lanes) -> Vector:
    return load(indices + node * WIDTH, retyped(lanes, int32))


@inline
def distances_to(leaf: Pointer, point: Pointer, stride: int, axes: int, lanes: Lanes) -> Vector:
    """Squared, from each lane of a leaf to one point, whose coordinates lie `stride` apart."""
    x, y = load(leaf, lanes) - point[0], load(leaf + WIDTH, lanes) - point[stride]
    z = load(leaf + 2 * WIDTH, lanes) - point[2 * stride]
    squares = x * x + y * y + z * z
    for axis in range(3, axes):
        gap = load(leaf + axis * WIDTH, lanes) - point[axis * stride]
        squares = squares + gap * gap
    return squares


@inline
def gaps_to(tree: Tree, group: int, low: Pointer, high: Pointer, stride: int, lanes: Lanes) -> Vector:
    """The squared distance from each box of a group to another box, which may be a point."""
    squares, boxes = splat(lanes, 0), box_of(tree, group * WIDTH)
    for axis in range(tree.axes):
        ends = boxes + 2 * axis * WIDTH
        gap = gap_between(load(ends, lanes) - high[axis * stride], low[axis * stride] - load(ends + WIDTH, lanes))
        squares = squares + gap * gap
    return squares


@inline
def gap_between(above: Vector, below: Vector) -> Vector:
    return maximum(0, maximum(above, below))


@inline
def is_finite(point: Pointer, dimensions: int) -> bool:
    flaw: Scalar = point[0] * 0
    for axis in range(1, dimensions):
        flaw += point[axis] * 0
    return flaw == 0


@inline
def _list_finite_first(tree: Tree, points: Pointer, dimensions: int) -> int:
    placed = 0
    for i in range(tree.size):
        tree.indices[placed] = i
        placed += is_finite(points + i * dimensions, dimensions)
    listed = placed
    for i in range(tree.size if placed < tree.size else 0):
        if not is_finite(points + i * dimensions, dimensions):
            tree.indices[listed], listed = i, listed + 1
    fill(tree.indices + listed, leaves_for(listed) * WIDTH - listed, NOBODY)
    return placed


@inline
def _fill_leaves(tree: Tree, placed: int, points: Pointer, dimensions: int) -> None:
    for i in range(leaves_for(tree.size) * WIDTH):
        lane = leaf_of(tree, i // WIDTH) + i % WIDTH
        if i < placed:
            point = points + tree.indices[i] * dimensions
            prefetch(points + tree.indices[minimum(i + AHEAD, placed - 1)] * dimensions)
            for axis in range(tree.axes):
                lane[axis * WIDTH] = point[axis] if axis < dimensions else 0
        else:
            for axis in range(tree.axes):
                lane[axis * WIDTH] = math.nan


@inline
def _fill_boxes(tree: Tree, lanes: Lanes) -> None:
    for node in range(tree.inner + tree.root):
        box, is_leaf, group = box_of(tree, node), node < leaves_for(tree.size), node - tree.inner
        for axis in range(tree.axes):
            low = high = splat(lanes, math.nan)
            if is_leaf:
                low = high = load(leaf_of(tree, node) + axis * WIDTH, lanes)
            elif group >= 0:
                ends = box_of(tree, group * WIDTH) + 2 * axis * WIDTH
                low, high = load(ends, lanes), load(ends + WIDTH, lanes)
            box[2 * axis * WIDTH] = smallest(where(low == low, low, math.inf))
            box[(2 * axis + 1) * WIDTH] = largest(where(high == high, high, -math.inf))
        tree.lowest[node] = NOBODY
        if is_leaf or group >= 0:
            members = indices_at(tree.indices, node, lanes) if is_leaf else indices_at(tree.lowest, group, lanes)
            tree.lowest[node] = int32(smallest(members))
