"""Boxes inside a kernel: where each lies, the order to visit them in, and the pixels that each bin reads."""

from typing import Any, NamedTuple

import torch
from numba import float32

from ...._runtime.cpu.functions import inline, routine
from ...._runtime.cpu.simd import Lanes, floor, lanes_for, maximum, minimum
from ...._runtime.cpu.task import flag, scratch
from ..boxes import COORDINATE_LIMIT

_ROW_BITS = 31


class Level(NamedTuple):
    """A map, or its gradient, and the factor from box coordinates to its own.

    One level travels in a tuple, which is cheaper to pass; a pyramid in a list, so that any depth shares one kernel.
    """

    map: Any
    scale: float


class Rule(NamedTuple):
    """How an operator divides a box into bins, one axis at a time."""

    frame: Any  # (low corner, high corner, scale, settings) -> (start, extent)
    plan: Any  # (axis, span, bins, settings) -> None: lists each bin's taps
    blank: Any  # (a coordinate, the dtype of sums) -> a tap, which has at least a `pixel`
    settings: Any
    samples: int = 0  # The samples per bin, where a setting fixes them and each has taps of its own.


class Span(NamedTuple):
    """A box along one axis. Its taps lie in ``range(low, high)``, which is never empty."""

    start: Any
    extent: Any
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

    starts: Any
    taps: Any


def channel_lanes(channels: int, dtype: torch.dtype, registers: int = 4, narrowest: int = 1) -> Lanes:
    """The widest vector that a map's channels fill: several registers, one, or else `narrowest` lanes."""
    for count in (registers, 1):
        lanes = lanes_for(dtype, count)
        if channels >= lanes.count:
            return lanes
    return Lanes(lanes.element, min(narrowest, lanes.count))


@inline
def scaled(corner: Any, scale: Any) -> Any:
    return minimum(maximum(corner * scale, -COORDINATE_LIMIT), COORDINATE_LIMIT)


@inline
def clamped(position: Any, low: int, high: int) -> int:
    """A position, however far away, as an integer in ``[low, high]``."""
    return int(minimum(maximum(float(position), low), high))


@inline
def survey(task: Any, rois: Any, levels: Any, level_count: int, choices: Any, rule: Rule) -> Any:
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
                y = _span(y1, y2, real(float32(scale)), features.shape[2], rule)
                x = _span(x1, x2, real(float32(scale)), features.shape[3], rule)
                box = Box(row, level * images + int(image), y, x)
            else:
                flag(task)
        found[row] = box
        keys[row] = (box.plane * tallest + box.y.low) << _ROW_BITS | row
        in_order = in_order and (row == 0 or keys[row - 1] < keys[row])
    if in_order:
        return found
    keys = _sorted(keys, keys + count, count)
    for i in range(count):
        found[count + i] = found[keys[i] & (1 << _ROW_BITS) - 1]
    return found + count


@inline
def first_of_plane(boxes: Any, count: int, plane: int) -> int:
    """The first of the surveyed boxes whose plane is at least this one."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if boxes[middle].plane < plane else (low, middle)
    return low


@inline
def new_axes(task: Any, boxes: Any, count: int, bins: Any, rule: Rule, lanes: Any) -> tuple[Axis, Axis]:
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
def _chosen_level(choices: Any, row: int, level_count: int) -> int:
    if choices is None:
        return 0
    return minimum(maximum(choices[row], 0), level_count - 1)


@inline
def _span(low_corner: Any, high_corner: Any, scale: Any, length: int, rule: Rule) -> Span:
    start, extent = rule.frame(low_corner, high_corner, scale, rule.settings)
    # A huge box's samples are rounded by whole pixels.
    slack = floor(abs(extent) * type(extent)(2.0**-21))
    low = clamped(floor(minimum(start, start + extent)) - slack - 1, 0, length - 1)
    high = clamped(floor(maximum(start, start + extent)) + slack + 3, low + 1, length)
    return Span(start, extent, low, high, length)


@routine
def _sorted(keys: Any, spare: Any, count: int) -> Any:
    """Merge-sort `keys`, and return whichever of the two buffers holds the result."""
    run = 1
    while run < count:
        for begin in range(0, count, 2 * run):
            middle, end = minimum(begin + run, count), minimum(begin + 2 * run, count)
            left, right = begin, middle
            for i in range(begin, end):
                takes_left = right == end or (left < middle and keys[left] < keys[right])
                spare[i] = keys[left if takes_left else right]
                left, right = left + takes_left, right + 1 - takes_left
        keys, spare, run = spare, keys, 2 * run
    return keys
