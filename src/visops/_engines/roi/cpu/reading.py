"""A box's pixels with their channels side by side, as vector loads need them.

A channels-last map is read in place. From any other, a block of channels is transposed into a slab: only each box's
window if the boxes are sparse, and otherwise whole rows, once each, into a ring that follows the boxes down the map.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...._runtime.cpu.language import (
    Lanes,
    Pointer,
    Task,
    View,
    at,
    copy_matrix,
    inline,
    maximum,
    minimum,
    noinline,
    one_register,
    scratch,
    subview,
)
from .boxes import Axis, Box, Level

# Rows enter the ring this many at a time, which gives the hardware prefetcher long runs to follow.
_ROWS_AT_ONCE = 4
# A window's short rows miss the cache where whole rows stream, so each of its pixels counts this many times.
_WINDOW_COST = 2


class Pixels(NamedTuple):
    origin: Pointer
    row_mask: int
    row_stride: int
    column_stride: int
    channel_stride: int
    width: int


class Slab(NamedTuple):
    data: Pointer
    room: int  # in pixels
    has_row: Pointer[bool]


@inline
def row_of(pixels: Pixels, y: int) -> Pointer:
    return pixels.origin + (y & pixels.row_mask) * pixels.row_stride


@inline
def shifted(pixels: Pixels, channels: int) -> Pixels:
    origin, row_mask, row_stride, column_stride, channel_stride, width = pixels
    return Pixels(origin + channels * channel_stride, row_mask, row_stride, column_stride, channel_stride, width)


@inline
def has_vectors(features: View, lanes: Lanes) -> bool:
    """Whether a vector of an ``(N, C, H, W)`` tensor's channels lies in one piece."""
    return lanes.count == 1 or (features.strides[1] == 1 and features.shape[1] >= lanes.count)


@inline
def new_slab(task: Task, levels: Sequence[Level], boxes: Pointer[Box], count: int, lanes: Lanes) -> Slab:
    images = levels[0].map.shape[0]
    ring, windows, tallest = 0, 0, 0
    for i in range(count):
        box = boxes[i]
        features = levels[box.plane // images if box.plane >= 0 else 0].map
        if not has_vectors(features, lanes):
            ring = maximum(ring, minimum(_ring_rows(box.y.high - box.y.low), features.shape[2]) * features.shape[3])
            windows += _WINDOW_COST * _window_area(box, features)
            tallest = maximum(tallest, box.y.high - box.y.low)
    room = minimum(ring, windows)
    return Slab(scratch(task, levels[0].map.stored, room * lanes.count), room, scratch(task, False, tallest))


@inline
def choose_ring(slab: Slab, features: View, boxes: Pointer[Box], begin: int, end: int) -> int:
    """The rows of the ring for a run of boxes on one plane, or 0 if their windows are less to copy."""
    _, _, height, width = features.shape
    windows, rows, covered, tallest = 0, 0, 0, 0
    for i in range(begin, end):
        box = boxes[i]
        windows += _window_area(box, features)
        rows += maximum(box.y.high - maximum(box.y.low, covered), 0)
        covered, tallest = maximum(covered, box.y.high), maximum(tallest, box.y.high - box.y.low)
    ring = _ring_rows(tallest)
    return ring if rows * width < _WINDOW_COST * windows and minimum(ring, height) * width <= slab.room else 0


@noinline
def read_box(
    slab: Slab, planes: View, channel: int, box: Box, rows: Axis, bins: int, ring: int, ring_end: int, lanes: Lanes
) -> tuple[Pixels, int]:
    """The pixels of a box in `planes`, which is ``(C, H, W)``, from `channel` on.

    `ring_end` is the first row that the ring has not taken in, and is returned as it stands afterwards.
    """
    channels, height, width = minimum(planes.shape[0], lanes.count), planes.shape[1], planes.shape[2]
    by_channel, by_row, by_column = planes.strides
    if lanes.count == 1 or (by_channel == 1 and channels == lanes.count):
        return Pixels(at(planes, channel), -1, by_row, by_column, by_channel, width), ring_end

    if ring:
        # Rows that follow one another in memory are copied as one.
        step = _ROWS_AT_ONCE if by_row == width * by_column else 1
        ring_end = maximum(ring_end, box.y.low & -step)
        while ring_end < box.y.high:
            to = slab.data + (ring_end & ring - 1) * width * lanes.count
            count = minimum(step, height - ring_end) * width
            copy_matrix(to, (1, lanes.count), at(planes, channel, ring_end), (by_channel, by_column), channels, count)
            ring_end += step
        return Pixels(slab.data, ring - 1, width * lanes.count, lanes.count, 1, width), ring_end

    count = _window_width(box, planes)
    left, top = minimum(box.x.low, width - count), box.y.low
    for y in range(box.y.high - top):
        slab.has_row[y] = False
    for i in range(rows.starts[bins]):
        y = rows.taps[i].pixel
        if not slab.has_row[y - top]:
            slab.has_row[y - top] = True
            to = slab.data + (y - top) * count * lanes.count
            copy_matrix(to, (1, lanes.count), at(planes, channel, y, left), (by_channel, by_column), channels, count)
    return Pixels(slab.data + -(top * count + left) * lanes.count, -1, count * lanes.count, lanes.count, 1, width), 0


@inline
def _window_width(box: Box, planes: View) -> int:
    """A window is at least one register wide, so that it can be transposed by shuffles."""
    return minimum(maximum(box.x.high - box.x.low, one_register(planes.dtype).count), planes.shape[2])


@inline
def _window_area(box: Box, features: View) -> int:
    return (box.y.high - box.y.low) * _window_width(box, subview(features, 0))


@inline
def _ring_rows(box_height: int) -> int:
    rows = _ROWS_AT_ONCE
    while rows < box_height + _ROWS_AT_ONCE:
        rows *= 2
    return rows
