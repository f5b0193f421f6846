"""The overlaps of all pairs, or of matching rows.

In detection about 99% of all pairs are disjoint. So an item clears a tile of the output, compares bounds along its
longer side, and packs the few pairs that pass into full vectors.
"""

import math
from typing import NamedTuple

from torch import Tensor

from ...._runtime.cpu.language import (
    STREAMED_BYTES,
    Lanes,
    Launch,
    Pair,
    Pointer,
    Task,
    Vector,
    View,
    at,
    clear,
    fill,
    inline,
    int32,
    kernel,
    lanes_for,
    mask_bits,
    maximum,
    minimum,
    noinline,
    scratch,
    splat,
    store,
    trailing_zeros,
)
from ...._runtime.memory import geometry_dtype
from ..shapes import SIZE, Comparison
from .kinds import Kind, describe_rows, kind_of, ratio
from .tables import Table, field, from_row, new_table

_LONG_SIDE, _SHORT_SIDE = 2048, 256
MATCHES = 256
# Pairs are measured once this many wait. A word of bits may add 64 more.
_BATCH = 128
# Fewer pairs than this do not repay another thread.
_THREAD_PAIRS = 1 << 13
_Bounds = tuple[Vector, Vector, Vector, Vector]


class _Side(NamedTuple):
    """A tile's rows or its columns."""

    shapes: Table
    waiting: Pointer[int]
    packed: Table
    stride: int  # in the output


def compare(output: Tensor, first: Tensor, second: Tensor, comparison: Comparison) -> Launch:
    """Fill a matrix with the ratios of all pairs, or a vector with those of matching rows."""
    kinds, lanes = (kind_of(comparison.first), kind_of(comparison.second)), lanes_for(geometry_dtype(first, second))
    if output.dim() == 1:
        return _matching_rows(-(-len(output) // MATCHES), output, first, second, *kinds, comparison, lanes)
    rows, columns = output.shape
    length = min(_LONG_SIDE, -(-max(rows, columns) // 256) * 64)
    tile = (length, _SHORT_SIDE) if rows > columns else (_SHORT_SIDE, length)
    items, threads = -(-rows // tile[0]) * -(-columns // tile[1]), 1 + output.numel() // _THREAD_PAIRS
    # A tile's short rows are slow to clear once they have left the cache.
    is_clear = output.nbytes >= STREAMED_BYTES and columns > tile[1]
    if is_clear:
        clear(output)
    return _all_pairs(items, output, first, second, *kinds, comparison, tile, is_clear, lanes, threads=threads)


@kernel
def _matching_rows(
    task: Task, output: View, first: View, second: View, kind: Kind, other: Kind, comparison: Comparison, lanes: Lanes
) -> None:
    a = new_table(task, comparison.first.fields, MATCHES, lanes)
    b = new_table(task, comparison.second.fields, MATCHES, lanes)
    room = new_table(task, comparison.first.coordinates, MATCHES, lanes)
    for item in task:
        start, count = item * MATCHES, minimum(MATCHES, output.shape[0] - item * MATCHES)
        describe_rows(a, room, first, start, count, kind, comparison, lanes)
        describe_rows(b, room, second, start, count, other, comparison, lanes)
        for row in range(0, count, lanes.count):
            store(
                at(output, start + row), ratio(from_row(a, row), from_row(b, row), kind, comparison, lanes), count - row
            )


@kernel
def _all_pairs(
    task: Task,
    output: View,
    first: View,
    second: View,
    kind: Kind,
    other: Kind,
    comparison: Comparison,
    tile: Pair,
    is_clear: bool,
    lanes: Lanes,
) -> None:
    (height, width), across = output.shape, (output.shape[1] + tile[1] - 1) // tile[1]
    a = _new_side(task, comparison.first.fields, tile[0], width, lanes)
    b = _new_side(task, comparison.second.fields, tile[1], 1, lanes)
    a_room = new_table(task, comparison.first.coordinates, tile[0], lanes)
    b_room = new_table(task, comparison.second.coordinates, tile[1], lanes)
    results, described_top, described_left = scratch(task, lanes.dtype, lanes.count), -1, -1
    for item in task:
        top, left = item // across * tile[0], item % across * tile[1]
        rows, columns, corner = minimum(tile[0], height - top), minimum(tile[1], width - left), at(output, top, left)
        if top != described_top:
            describe_rows(a.shapes, a_room, first, top, rows, kind, comparison, lanes)
        if left != described_left:
            describe_rows(b.shapes, b_room, second, left, columns, other, comparison, lanes)
        described_top, described_left, waiting = top, left, 0
        for row in range(0 if is_clear else rows if columns < width else 1):
            fill(corner + row * width, columns if columns < width else rows * width, 0)
        short, long, count, length = (b, a, columns, rows) if rows > columns else (a, b, rows, columns)
        around = _bounds_around(long.shapes, length, lanes)
        for one in range(count):
            # Anchors and points come in the order of their pixels, so most shapes miss a whole tile.
            for word in range(0, length if _meets(from_row(short.shapes, one), around) else 0, 64):
                close = _close(from_row(short.shapes, one), from_row(long.shapes, word), length - word, lanes)
                while close:
                    short.waiting[waiting], long.waiting[waiting] = one, word + trailing_zeros(close)
                    close, waiting = close & close - 1, waiting + 1
                if waiting >= _BATCH:
                    _measure(corner, a, b, waiting, results, kind, comparison, lanes)
                    waiting = 0
        _measure(corner, a, b, waiting, results, kind, comparison, lanes)


@inline
def _new_side(task: Task, fields: int, length: int, stride: int, lanes: Lanes) -> _Side:
    shapes, packed = new_table(task, fields, length, lanes), new_table(task, fields, _BATCH + 64, lanes)
    # Spare lanes are computed and dropped. Stray bits in them could be subnormal, which is slow.
    fill(shapes.start, SIZE * shapes.stride, 0)
    fill(packed.start, fields * packed.stride, 0)
    return _Side(shapes, scratch(task, int32, _BATCH + 64), packed, stride)


@inline
def _bounds_around(shapes: Table, count: int, lanes: Lanes) -> _Bounds:
    left = top = splat(lanes, math.inf)
    right = bottom = -left
    for row in range(0, count, lanes.count):
        some = from_row(shapes, row)
        left, top = minimum(left, field(some, 0, lanes)), minimum(top, field(some, 1, lanes))
        right, bottom = maximum(right, field(some, 2, lanes)), maximum(bottom, field(some, 3, lanes))
    return left, top, right, bottom


@inline
def _meets(one: Table, others: _Bounds) -> int:
    """A bit for each lane whose bounds meet those of one shape."""
    left, top, right, bottom = one.start[0], one.start[one.stride], one.start[2 * one.stride], one.start[3 * one.stride]
    return mask_bits((others[0] <= right) & (others[1] <= bottom) & (others[2] >= left) & (others[3] >= top))


@inline
def _close(one: Table, others: Table, count: int, lanes: Lanes) -> int:
    """A bit for each of up to 64 shapes whose bounds meet those of one."""
    close = 0
    for row in range(0, 64, lanes.count):
        some = from_row(others, row)
        close |= (
            _meets(one, (field(some, 0, lanes), field(some, 1, lanes), field(some, 2, lanes), field(some, 3, lanes)))
            << row
        )
    return close if count >= 64 else close & (1 << count) - 1


@noinline
def _measure(
    corner: Pointer, a: _Side, b: _Side, count: int, results: Pointer, kind: Kind, comparison: Comparison, lanes: Lanes
) -> None:
    _pack(a, count)
    _pack(b, count)
    for first in range(0, count, lanes.count):
        store(results, ratio(from_row(a.packed, first), from_row(b.packed, first), kind, comparison, lanes))
        for pair in range(first, minimum(first + lanes.count, count)):
            corner[a.waiting[pair] * a.stride + b.waiting[pair] * b.stride] = results[pair - first]


@inline
def _pack(side: _Side, count: int) -> None:
    shapes, packed = side.shapes, side.packed
    for number in range(SIZE, shapes.fields):
        to, source = packed.start + number * packed.stride, shapes.start + number * shapes.stride
        for pair in range(count):
            to[pair] = source[side.waiting[pair]]
