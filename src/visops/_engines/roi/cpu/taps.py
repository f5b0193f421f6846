"""The pixels that each bin reads. An operator's `Sampling` lists them, and a thread keeps them for all channels."""

from collections.abc import Callable
from typing import NamedTuple

from ...._runtime.cpu.language import (
    Opaque,
    Pair,
    Pointer,
    Scalar,
    Task,
    View,
    fill,
    float32,
    inline,
    maximum,
    minimum,
    noinline,
    prefetch,
    scratch,
)
from .boxes import Order, Scene, level_of, sort_boxes

_FIRST_TABLE = 512
# A table grows until it has a place for this many outputs, which keeps it smaller than they are.
_OUTPUTS_PER_PLACE = 64
_LEAST_LIMIT = 4096
# The kinds of `Sampling`.
SEPARABLE, CROSSED, PAIRED = range(3)


class Tap(NamedTuple):
    pixel: int  # A row or a column of the map.
    weight: Scalar


class Axis(NamedTuple):
    """A box's taps along y or x. List ``i`` is ``taps[starts[i]:starts[i + 1]]``."""

    starts: Pointer[int]
    taps: Pointer[Tap]
    room: int
    lists: int
    length: int  # of the map


class Sampling(NamedTuple):
    """An operator's hook. ``sample(rows, columns, rois, row, scale, settings)`` fills two axes for a finite box.

    It sets all `starts`, and writes taps with `set_tap`. If they did not fit, it is called again with more room.

    A bin reads pairs of a row's tap and a column's, whose weights multiply. The `kind` says which pairs:

    - `SEPARABLE`: each row and each column of bins has a list. A bin reads every pair from its two lists.
    - `CROSSED`: each bin has its own two lists, as in a deformed or curved box, and reads every pair from them.
    - `PAIRED`: each bin has its own two lists, as in a rotated box, with two taps in both for each sample. It reads
      the four pairs of each sample.
    """

    sample: Callable[[Axis, Axis, View, int, Scalar, Opaque], None]
    settings: Opaque
    kind: int = SEPARABLE
    layers: int = 1  # A kernel of the operator's own may ask for several sets of lists, one after the other.


class Window(NamedTuple):
    """The rectangle around a box's taps. It is empty if there are none."""

    top: int
    bottom: int
    left: int
    right: int


class Box(NamedTuple):
    window: Window
    rows: Axis
    columns: Axis


class _Table(NamedTuple):
    """The rows of successive boxes fill the first `size` places, and their columns the second."""

    starts: Pointer[int]
    taps: Pointer[Tap]
    size: int
    used: int
    edition: int  # It rises when the table starts over.


class Boxes(NamedTuple):
    """A thread's boxes, by their place in `order`."""

    scene: Scene
    order: Order
    sampling: Sampling
    lists: Pair
    sampled: Pointer[Box]
    editions: Pointer[int]  # The edition of the table that holds each box's taps, or 0 if none ever did.
    table: Pointer[_Table]
    table_limit: int


@inline
def set_tap(axis: Axis, number: int, pixel: int, weight: Scalar) -> None:
    """`pixel` must be in ``range(axis.length)``."""
    if number < axis.room:
        axis.taps[number] = Tap(pixel, weight)


@inline
def new_boxes(task: Task, scene: Scene, sampling: Sampling, pooled: View) -> Boxes:
    count, channels, height, width = pooled.shape
    down, across = (height, width) if sampling.kind == SEPARABLE else (height * width, height * width)
    lists = down * sampling.layers, across * sampling.layers
    table = _new_table(task, scene, _FIRST_TABLE + maximum(lists[0], lists[1]), 1)
    blank = Axis(table.starts, table.taps, 0, 0, 0)
    sampled, editions = scratch(task, Box(Window(0, 0, 0, 0), blank, blank), count), scratch(task, 0, count)
    fill(editions, count, 0)
    current = scratch(task, table, 1)
    current[0] = table
    # Paired taps are too many to keep for all boxes, and a table that starts over anyway should stay in the cache.
    outputs = 0 if sampling.kind == PAIRED else count * channels * height * width
    limit = maximum(outputs // _OUTPUTS_PER_PLACE, _LEAST_LIMIT)
    return Boxes(scene, sort_boxes(task, scene), sampling, lists, sampled, editions, current, limit)


@inline
def box_at(task: Task, boxes: Boxes, i: int) -> Box:
    """A box that lies on a plane. Its taps last until another box is asked for."""
    if boxes.editions[i] != boxes.table[0].edition:
        _sample(task, boxes, i)
    elif i + 1 < boxes.order.size and boxes.editions[i + 1]:
        # The last group of channels has pushed the table out of the cache.
        _prefetch_axis(boxes.sampled[i + 1].rows)
        _prefetch_axis(boxes.sampled[i + 1].columns)
        prefetch(boxes.sampled + i + 3)
    return boxes.sampled[i]


@inline
def _prefetch_axis(axis: Axis) -> None:
    prefetch(axis.starts)
    prefetch(axis.starts + axis.lists)
    for tap in range(0, minimum(4 * axis.lists + 4, 64), 4):
        prefetch(axis.taps + tap)


@inline
def window_at(task: Task, boxes: Boxes, i: int) -> Window:
    if boxes.editions[i] == 0:
        _sample(task, boxes, i)
    return boxes.sampled[i].window


@noinline
def _sample(task: Task, boxes: Boxes, i: int) -> None:
    scene, sampling, (row_lists, column_lists) = boxes.scene, boxes.sampling, boxes.lists
    (features, scale), _ = level_of(scene, boxes.order.planes[i])
    needed = maximum(row_lists, column_lists) + 1
    while True:
        starts, taps, size, used, edition = _make_room(task, boxes, needed)
        rows = Axis(starts + used, taps + used, size - used, row_lists, features.shape[2])
        columns = Axis(starts + size + used, taps + size + used, size - used, column_lists, features.shape[3])
        sampling.sample(
            rows, columns, scene.rois, boxes.order.rows[i], scene.rois.dtype(float32(scale)), sampling.settings
        )
        needed = maximum(needed, maximum(rows.starts[row_lists], columns.starts[column_lists]))
        if needed <= size - used:
            break
    (top, bottom), (left, right) = reach(rows, 0, row_lists), reach(columns, 0, column_lists)
    window = Window(top, bottom, left, right) if top < bottom and left < right else Window(0, 0, 0, 0)
    boxes.sampled[i], boxes.editions[i] = Box(window, rows, columns), edition
    boxes.table[0] = _Table(starts, taps, size, used + needed, edition)


@inline
def reach(axis: Axis, first: int, stop: int) -> Pair:
    """The range of the pixels in a range of lists."""
    low, high = axis.length, -1
    for tap in range(axis.starts[first], axis.starts[stop]):
        low, high = minimum(low, axis.taps[tap].pixel), maximum(high, axis.taps[tap].pixel)
    return low, high + 1


@inline
def _make_room(task: Task, boxes: Boxes, needed: int) -> _Table:
    starts, taps, size, used, edition = boxes.table[0]
    if needed > size - used:
        if size < boxes.table_limit or size < needed:
            # Earlier boxes keep their places in the old one.
            boxes.table[0] = _new_table(task, boxes.scene, maximum(2 * size, needed), edition)
        else:
            boxes.table[0] = _Table(starts, taps, size, 0, edition + 1)
    return boxes.table[0]


@inline
def _new_table(task: Task, scene: Scene, size: int, edition: int) -> _Table:
    return _Table(scratch(task, 0, 2 * size), scratch(task, Tap(0, scene.rois.dtype(0)), 2 * size), size, 0, edition)
