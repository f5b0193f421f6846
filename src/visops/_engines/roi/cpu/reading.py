"""A box's pixels with their channels side by side, as vector loads need them.

A channels-last map is read in place. From any other, a group of channels is transposed into a slab: only each box's
window if the boxes are sparse, and otherwise whole rows, once each, into a ring that follows the boxes down the map.
"""

from typing import NamedTuple

from ...._runtime.cpu.language import (
    Lanes,
    Pointer,
    Room,
    Task,
    View,
    at,
    copy_matrix,
    fill,
    inline,
    maximum,
    minimum,
    new_room,
    one_register,
    reserve,
    scratch,
    subview,
    uint8,
)
from .boxes import first_of_plane, level_of
from .parts import Part
from .taps import Box, Boxes, Window, box_at, window_at

# Rows enter the ring this many at a time, which gives the hardware prefetcher long runs to follow.
_ROWS_AT_ONCE = 4
# A window's short rows miss the cache where whole rows stream, so each of its pixels counts this many times.
_WINDOW_COST = 2
# The vectors that are summed at once. A window has at least as many columns.
AT_ONCE = 4


class Pixels(NamedTuple):
    """Each origin is where pixel (0, 0) would be: for the rows before a ring's seam, and for those from it on."""

    origin: Pointer
    wrapped: Pointer
    seam: int
    row_stride: int
    column_stride: int


class _Ring(NamedTuple):
    rows: int  # 0 if the boxes are read by windows
    end: int  # The first row that it has not taken in.


class Slab(NamedTuple):
    room: Room
    has_row: Room
    ring: Pointer[_Ring]


@inline
def row_of(pixels: Pixels, y: int) -> Pointer:
    return (pixels.origin if y < pixels.seam else pixels.wrapped) + y * pixels.row_stride


@inline
def shifted(pixels: Pixels, elements: int) -> Pixels:
    origin, wrapped, seam, row_stride, column_stride = pixels
    return Pixels(origin + elements, wrapped + elements, seam, row_stride, column_stride)


@inline
def flat(origin: Pointer, row_stride: int, column_stride: int) -> Pixels:
    return Pixels(origin, origin, 0, row_stride, column_stride)


@inline
def new_slab(task: Task, boxes: Boxes) -> Slab:
    stored = boxes.scene.levels[0].map.stored
    return Slab(new_room(task, stored), new_room(task, uint8), scratch(task, _Ring(0, 0), 1))


@inline
def read_box(task: Task, slab: Slab, boxes: Boxes, i: int, part: Part, lanes: Lanes) -> tuple[Box, Pixels]:
    """A box, and its pixels in a part's channels. The part's boxes must be read in order."""
    plane = boxes.order.planes[i]
    level, image = level_of(boxes.scene, plane)
    features = subview(level.map, image)
    if lanes.count == 1 or (features.strides[0] == 1 and part.channels >= lanes.count):
        return box_at(task, boxes, i), flat(at(features, part.channel), features.strides[1], features.strides[2])
    if i == part.begin or plane != boxes.order.planes[i - 1]:
        slab.ring[0] = _choose_ring(task, boxes, i, minimum(first_of_plane(boxes.order, plane + 1), part.end), features)
    box = box_at(task, boxes, i)
    if slab.ring[0].rows:
        return box, _advance_ring(task, slab, features, part, box.window, lanes)
    return box, _copy_window(task, slab, features, part, box, lanes)


@inline
def _choose_ring(task: Task, boxes: Boxes, begin: int, end: int, features: View) -> _Ring:
    """The smallest ring that serves these boxes of one plane in their order, or none if windows are less to copy."""
    _, first, width = features.shape
    last = rows = windows = 0
    for i in range(begin, end):
        top, bottom, left, right = window_at(task, boxes, i)
        if top < bottom:
            first, last = minimum(first, top), maximum(last, _whole_steps(bottom))
            rows = maximum(rows, _whole_steps(last - top))
            windows += (bottom - top) * maximum(right - left, one_register(features.dtype).count)
    return _Ring(rows if (last - first) * width < _WINDOW_COST * windows else 0, first & -_ROWS_AT_ONCE)


@inline
def _whole_steps(rows: int) -> int:
    return rows + _ROWS_AT_ONCE - 1 & -_ROWS_AT_ONCE


@inline
def _advance_ring(task: Task, slab: Slab, features: View, part: Part, window: Window, lanes: Lanes) -> Pixels:
    (_, height, width), (by_channel, by_row, by_column), (rows, end) = features.shape, features.strides, slab.ring[0]
    stride = width * lanes.count
    ring = reserve(task, slab.room, minimum(rows, height) * stride)
    # Rows that follow one another in memory are copied as one.
    step = _ROWS_AT_ONCE if by_row == width * by_column else 1
    while end < window.bottom:
        to, count = ring + end % rows * stride, minimum(step, height - end) * width
        copy_matrix(
            to, (1, lanes.count), at(features, part.channel, end), (by_channel, by_column), part.channels, count
        )
        end += step
    slab.ring[0] = _Ring(rows, end)
    lap = window.top - window.top % rows
    return Pixels(ring + -lap * stride, ring + -(lap + rows) * stride, lap + rows, stride, lanes.count)


@inline
def _copy_window(task: Task, slab: Slab, features: View, part: Part, box: Box, lanes: Lanes) -> Pixels:
    (by_channel, _, by_column), top, rows = features.strides, box.window.top, box.window.bottom - box.window.top
    left, count = widened(box, maximum(one_register(features.dtype).count, AT_ONCE))
    stride = count * lanes.count
    window, has_row = reserve(task, slab.room, rows * stride), reserve(task, slab.has_row, rows)
    fill(has_row, rows, 0)
    for tap in range(box.rows.starts[box.rows.lists] if rows else 0):
        y = box.rows.taps[tap].pixel
        if not has_row[y - top]:
            has_row[y - top], to = 1, window + (y - top) * stride
            copy_matrix(
                to, (1, lanes.count), at(features, part.channel, y, left), (by_channel, by_column), part.channels, count
            )
    return flat(window + -(top * stride + left * lanes.count), stride, lanes.count)


@inline
def widened(box: Box, least: int) -> tuple[int, int]:
    """The first column and the width of a box's window, made wide enough for a vector as far as the map allows."""
    count = minimum(maximum(box.window.right - box.window.left, least), box.columns.length)
    return minimum(box.window.left, box.columns.length - count), count
