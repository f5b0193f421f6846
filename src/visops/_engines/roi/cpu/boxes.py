"""Boxes inside a kernel: where each lies, the order to visit them in, and the pixels that each bin reads."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from ...._runtime.cpu.language import (
    DType,
    Lanes,
    Opaque,
    Pair,
    Pointer,
    Scalar,
    Task,
    View,
    flag,
    float32,
    float64,
    floor,
    inline,
    lanes_for,
    lanes_of,
    maximum,
    minimum,
    scratch,
    sort_by_key,
)
from ..boxes import COORDINATE_LIMIT

# (low corner, high corner, scale, settings) -> (start, extent)
Frame = Callable[[Scalar, Scalar, Scalar, Opaque], tuple[Scalar, Scalar]]


class Level(NamedTuple):
    """A map, or its gradient, and the factor from box coordinates to its own.

    One level travels in a tuple, which is cheaper to pass; a pyramid in a list, so that any depth shares one kernel.
    """

    map: View
    scale: float


class Span(NamedTuple):
    """A box along one axis. Its taps lie in ``range(low, high)``, which is never empty."""

    start: Scalar
    extent: Scalar
    low: int
    high: int
    length: int  # of the map


class Box(NamedTuple):
    row: int
    plane: int  # level * images + image, or -1 if the box cannot be pooled
    y: Span
    x: Span


class Axis(NamedTuple):
    """Bin ``i`` reads ``taps[starts[i]:starts[i + 1]]``."""

    starts: Pointer[int]
    taps: Pointer[Opaque]


class Rule(NamedTuple):
    """How an operator divides a box into bins, one axis at a time."""

    frame: Frame
    plan: Callable[[Axis, Span, int, Opaque], None]  # (axis, span, bins, settings) lists each bin's taps.
    blank: Callable[[Scalar, DType], Opaque]  # (a coordinate, the dtype of sums) -> a tap, which has at least a `pixel`
    settings: Opaque
    samples: int = 0  # The samples per bin, where a setting fixes them and each has taps of its own.


def channel_lanes(channels: int, dtype: torch.dtype, registers: int = 4, narrowest: int = 1) -> Lanes:
    """The widest vector that a map's channels fill: several registers, one, or else `narrowest` lanes."""
    for count in (registers, 1):
        lanes = lanes_for(dtype, count)
        if channels >= lanes.count:
            return lanes
    return lanes_of(dtype, min(narrowest, lanes.count))


@inline
def scaled(corner: Scalar, scale: Scalar) -> Scalar:
    return minimum(maximum(corner * scale, -COORDINATE_LIMIT), COORDINATE_LIMIT)


@inline
def clamped(position: Scalar, low: int, high: int) -> int:
    """A position, however far away, as an integer in ``[low, high]``."""
    return int(minimum(maximum(float(position), low), high))


@inline
def sorted_boxes(
    task: Task,
    rois: View,
    levels: Sequence[Level],
    level_count: int,
    choices: View[int] | None,
    frame: Frame,
    settings: Opaque,
) -> Pointer[Box]:
    """All boxes, by plane and then from the top, which keeps the rows in use in the cache.

    `choices` holds each box's level, or is None. An image out of range flags the task.
    """
    count, real, images = rois.shape[0], rois.dtype, levels[0].map.shape[0]
    nowhere = Span(real(0), real(0), 0, 1, 1)
    found, keys = scratch(task, Box(0, 0, nowhere, nowhere), 2 * count), scratch(task, 0, 2 * count)
    tallest, in_order = 0, True
    for level in range(level_count):
        tallest = maximum(tallest, levels[level].map.shape[2])
    for row in range(count):
        image, x1, y1, x2, y2 = rois[row, 0], rois[row, 1], rois[row, 2], rois[row, 3], rois[row, 4]
        box = Box(row, -1, nowhere, nowhere)
        if (x1 - x1) + (y1 - y1) + (x2 - x2) + (y2 - y2) == 0:
            if -1 < image < images:
                level = _chosen_level(choices, row, level_count)
                features, scale = levels[level]
                y = _span(y1, y2, real(float32(scale)), features.shape[2], frame, settings)
                x = _span(x1, x2, real(float32(scale)), features.shape[3], frame, settings)
                box = Box(row, level * images + int(image), y, x)
            else:
                flag(task)
        found[row] = box
        keys[row] = (box.plane + 1) * tallest + box.y.low
        in_order = in_order and (row == 0 or keys[row - 1] <= keys[row])
    if in_order:
        return found
    order = keys + count
    for row in range(count):
        order[row] = row
    sort_by_key(task, order, keys, count)
    for i in range(count):
        found[count + i] = found[order[i]]
    return found + count


@inline
def first_of_plane(boxes: Pointer[Box], count: int, plane: int) -> int:
    """The first of the sorted boxes whose plane is at least this one."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if boxes[middle].plane < plane else (low, middle)
    return low


@inline
def new_axes(task: Task, boxes: Pointer[Box], count: int, bins: Pair, rule: Rule, lanes: Lanes) -> tuple[Axis, Axis]:
    """Room for the plans of any one of the boxes."""
    down = across = rule.samples
    for i in range(count):
        down = maximum(down, _most_samples(boxes[i].y, bins[0]))
        across = maximum(across, _most_samples(boxes[i].x, bins[1]))
    row_taps, column_taps = 2 * down * bins[0], 2 * across * bins[1]
    blank = rule.blank(boxes[0].y.start, lanes.dtype)
    starts, taps = scratch(task, 0, bins[0] + bins[1] + 2), scratch(task, blank, row_taps + column_taps)
    return Axis(starts, taps), Axis(starts + bins[0] + 1, taps + row_taps)


@inline
def _most_samples(span: Span, bins: int) -> int:
    """A bound on a bin's pixels and adaptive samples, with a margin for float32's rounding on a very long map."""
    return clamped(abs(span.extent) / bins, 0, 2 * span.length) + 8 + (span.length >> 20)


@inline
def _chosen_level(choices: View[int] | None, row: int, level_count: int) -> int:
    if choices is None:
        return 0
    return minimum(maximum(choices[row], 0), level_count - 1)


@inline
def _span(low_corner: Scalar, high_corner: Scalar, scale: Scalar, length: int, frame: Frame, settings: Opaque) -> Span:
    start, extent = frame(low_corner, high_corner, scale, settings)
    # A huge box's samples are rounded by whole pixels.
    slack = floor(abs(extent) * type(extent)(2.0**-21))
    low = clamped(float64(floor(minimum(start, start + extent)) - slack) - 1, 0, length - 1)
    high = clamped(float64(floor(maximum(start, start + extent)) + slack) + 3, low + 1, length)
    return Span(start, extent, low, high, length)
