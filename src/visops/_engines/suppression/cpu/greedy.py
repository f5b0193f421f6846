"""Greedy suppression of one class, which compares a box only with the kept boxes that could suppress it.

The boxes are divided into buckets of similar position and size. A bucket lists the boxes kept so far, and is summed up
by a box of its own: their bounds, with the smallest of their areas. No member overlaps anything more than that box
does, so one comparison rules out a whole bucket. A vector of neighbouring buckets is a region, summed up likewise.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...._runtime.cpu.language import (
    Lanes,
    Opaque,
    Pointer,
    Scalar,
    Task,
    View,
    fill,
    float64,
    inline,
    int32,
    int64,
    mask_bits,
    maximum,
    minimum,
    noinline,
    scratch,
    subview,
    trailing_zeros,
)
from ...polygons.cpu.tables import Table, new_table
from .boxes import FIELDS, Box, clear_rows, get_row, iou, overlap, read_box, set_row, whole_vectors

# Up to this many vectors of boxes, comparing with all that are kept is faster than dividing them.
_UNDIVIDED_VECTORS = 64
_FEW_VECTORS = 12
_BUCKET_BOXES = 64
# A product stands in for the slow division until a comparison is closer than any rounding error could explain.
MARGIN = 0.999
_MOMENTS = 9


class Overlap(NamedTuple):
    """A kind of box, as two hooks and their settings.

    ``read(boxes, index, offset)`` gives a `Box`. ``suppresses(kept, row, close, candidate, test, lanes)`` says
    whether one of a vector of kept rows removes a candidate; only those with a bit in `close` can.
    """

    read: Callable[[View, int, Scalar], Box]
    suppresses: Callable[..., bool]
    threshold: float
    offset: int = 0
    settings: Opaque = 0


class Candidate(NamedTuple):
    box: Box
    fields: View  # Its row of the boxes.
    room: Table  # One vector of rows, for the hook.


class Buckets(NamedTuple):
    of_box: Pointer[int]
    starts: Pointer[int]  # A bucket's first row in `kept`.
    ends: Pointer[int]
    kept: Table
    bounds: Table
    regions: Table
    corners: Pointer  # Four for each box, in the order of the ranks.
    moments: Pointer
    room: Table


def upright(threshold: float, offset: int) -> Overlap:
    return Overlap(read_box, _upright_suppresses, float(threshold), offset)


@inline
def _upright_suppresses(kept: Table, row: int, close: int, candidate: Candidate, test: Overlap, lanes: Lanes) -> bool:
    return mask_bits(iou(kept, row, candidate.box, lanes.dtype(test.offset), lanes) > lanes.dtype(test.threshold)) != 0


@inline
def new_buckets(task: Task, boxes: int, fields: int, lanes: Lanes) -> Buckets:
    """Room for any class of up to this many boxes."""
    count = 1 << _levels(boxes, lanes)
    return Buckets(
        scratch(task, int32, boxes),
        scratch(task, int64, count),
        scratch(task, int64, count),
        new_table(task, fields, boxes + count * lanes.count, lanes),
        new_table(task, FIELDS, count, lanes),
        new_table(task, FIELDS, count // lanes.count + 1, lanes),
        scratch(task, lanes.dtype, 4 * boxes if count > 1 else 0),
        scratch(task, float64, count * _MOMENTS),
        new_table(task, fields, 1, lanes),
    )


@inline
def suppress(
    keep: Pointer[int],
    boxes: View,
    ranked: Pointer[int],
    count: int,
    buckets: Buckets,
    test: Overlap,
    most: int,
    lanes: Lanes,
) -> None:
    """Set `keep` for the first `most` survivors among the boxes whose indices are `ranked`."""
    levels, few = _levels(count, lanes), _FEW_VECTORS * lanes.count
    # Dividing is wasted on boxes that leave few survivors, and many survivors show themselves early.
    if levels > 0 and _sweep(keep, boxes, ranked, count, buckets, 0, test, minimum(most, few), lanes) < few:
        return
    _sweep(keep, boxes, ranked, count, buckets, levels, test, most, lanes)


@noinline
def _sweep(
    keep: Pointer[int],
    boxes: View,
    ranked: Pointer[int],
    count: int,
    buckets: Buckets,
    levels: int,
    test: Overlap,
    most: int,
    lanes: Lanes,
) -> int:
    """Suppress with ``2 ** levels`` buckets, and return the number of survivors."""
    offset = lanes.dtype(test.offset)
    _divide(buckets, boxes, ranked, count, levels, test, offset)
    _make_room(buckets, count if levels else minimum(count, most), 1 << levels, lanes)
    survivors = 0
    for i in range(count):
        box = Candidate(test.read(boxes, ranked[i], offset), subview(boxes, ranked[i]), buckets.room)
        home = buckets.of_box[i]
        if _can_overlap(box.box, offset):
            # In a cluster, the box that suppresses this one is most likely in its own bucket.
            if _suppressed_by(buckets, home, box, test, lanes):
                continue
            if levels and _suppressed_elsewhere(buckets, 1 << levels, home, box, test, lanes):
                continue
            _insert(buckets, home, box, lanes)
        keep[ranked[i]] = 1
        survivors += 1
        if survivors == most:
            break
    return survivors


@inline
def _levels(boxes: int, lanes: Lanes) -> int:
    levels = 0
    while boxes > _UNDIVIDED_VECTORS * lanes.count and (1 << 2 * levels < boxes or _BUCKET_BOXES << levels < boxes):
        levels += 1
    return levels


@inline
def _can_overlap(box: Box, offset: Scalar) -> bool:
    x1, _, x2, _, area = box
    return x2 - x1 + offset > 0 and 0 < area < math.inf


@inline
def _divide(
    buckets: Buckets, boxes: View, ranked: Pointer[int], count: int, levels: int, test: Overlap, offset: Scalar
) -> None:
    """Halve every bucket, `levels` times, at the mean of the coordinate that varies most in it."""
    of_box = buckets.of_box
    fill(of_box, count, 0)
    for i in range(count if levels else 0):
        for axis in range(4):
            buckets.corners[4 * i + axis] = boxes[ranked[i], axis]
    for level in range(levels):
        fill(buckets.moments, _MOMENTS << level, 0)
        # About sixteen boxes of each bucket tell enough.
        for i in range(0, count, maximum(count >> level + 4, 1)):
            box, moments = test.read(boxes, ranked[i], offset), buckets.moments + of_box[i] * _MOMENTS
            if _can_overlap(box, offset):
                moments[8] += 1
                for axis in range(4):
                    moments[axis] += boxes[ranked[i], axis]
                    moments[4 + axis] += float64(boxes[ranked[i], axis]) * boxes[ranked[i], axis]
        axes, means = buckets.starts, buckets.moments
        for bucket in range(1 << level):
            axes[bucket], means[bucket] = _widest_axis(buckets.moments + bucket * _MOMENTS)
        for i in range(count):
            bucket = of_box[i]
            of_box[i] = 2 * bucket + (buckets.corners[4 * i + axes[bucket]] > means[bucket])


@inline
def _widest_axis(moments: Pointer) -> tuple[int, float]:
    """Given four sums, four sums of squares and a count: the axis of the largest variance, and its mean."""
    widest, largest = 0, 0.0
    for axis in range(4):
        spread = moments[4 + axis] * moments[8] - moments[axis] * moments[axis]
        if spread > largest:
            widest, largest = axis, spread
    return widest, moments[widest] / moments[8]


@inline
def _make_room(buckets: Buckets, boxes: int, count: int, lanes: Lanes) -> None:
    sizes, row = buckets.ends, 0
    fill(sizes, count, 0)
    for i in range(boxes):
        sizes[buckets.of_box[i]] += 1
    for bucket in range(count):
        size = whole_vectors(sizes[bucket], lanes)
        buckets.starts[bucket] = buckets.ends[bucket] = row
        row += size
    clear_rows(buckets.kept, row)
    clear_rows(buckets.bounds, whole_vectors(count, lanes))
    clear_rows(buckets.regions, whole_vectors(count // lanes.count + 1, lanes))


@inline
def _insert(buckets: Buckets, bucket: int, candidate: Candidate, lanes: Lanes) -> None:
    kept, row, box = buckets.kept, buckets.ends[bucket], candidate.box
    set_row(kept, row, box)
    for field in range(FIELDS, kept.fields):
        kept.start[field * kept.stride + row] = candidate.fields[field]
    buckets.ends[bucket] += 1
    _grow(buckets.bounds, bucket, box)
    _grow(buckets.regions, bucket // lanes.count, box)


@inline
def _grow(bounds: Table, row: int, box: Box) -> None:
    # Empty bounds are NaN, and give way to the second operands.
    x1, y1, x2, y2, area = get_row(bounds, row)
    grown = minimum(x1, box[0]), minimum(y1, box[1]), maximum(x2, box[2]), maximum(y2, box[3]), minimum(area, box[4])
    set_row(bounds, row, grown)


@inline
def _suppressed_by(buckets: Buckets, bucket: int, box: Candidate, test: Overlap, lanes: Lanes) -> bool:
    for row in range(buckets.starts[bucket], buckets.ends[bucket], lanes.count):
        close = _close(buckets.kept, row, box.box, test, lanes)
        if close and test.suppresses(buckets.kept, row, close, box, test, lanes):
            return True
    return False


@inline
def _suppressed_elsewhere(buckets: Buckets, count: int, home: int, box: Candidate, test: Overlap, lanes: Lanes) -> bool:
    for first in range(0, (count + lanes.count - 1) // lanes.count, lanes.count):
        regions = _close(buckets.regions, first, box.box, test, lanes)
        while regions:
            start = (first + trailing_zeros(regions)) * lanes.count
            regions, close = regions & regions - 1, _close(buckets.bounds, start, box.box, test, lanes)
            while close:
                bucket = start + trailing_zeros(close)
                close &= close - 1
                if bucket != home and _suppressed_by(buckets, bucket, box, test, lanes):
                    return True
    return False


@inline
def _close(table: Table, row: int, box: Box, test: Overlap, lanes: Lanes) -> int:
    """A bit for each of a vector of rows whose IoU with the box may be above the threshold."""
    shared, union = overlap(table, row, box, lanes.dtype(test.offset), lanes)
    # A union is at least the box itself, which a bucket's bounds would not show.
    return mask_bits(shared > maximum(box[4], union) * (lanes.dtype(test.threshold) * MARGIN))
