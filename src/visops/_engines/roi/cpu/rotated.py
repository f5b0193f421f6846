"""A rotated box's samples, as taps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ...._runtime.cpu.language import (
    Launch,
    Pair,
    Scalar,
    View,
    as_view,
    ceil,
    floor,
    inline,
    maximum,
    minimum,
    noinline,
)
from ...._runtime.dispatch.schema import Call
from ..rotated import Settings, settings_of
from .align import neighbours
from .backward import pool_backward
from .boxes import Level, Scene, clamped, scaled, scene_of
from .forward import pool
from .taps import PAIRED, Axis, Sampling, set_tap

_CENTRE = 1, 2
# A shorter row of samples is not worth cutting to the map.
_LONG_ROW = 32


class _Side(NamedTuple):
    """The samples along one side of a box. Only the places from `low` to `high` can be on the map."""

    bins: int
    samples: Scalar  # in a bin
    step: Scalar
    low: Scalar
    high: Scalar
    most: int


def pool_rotated(op: str, call: Call) -> Launch:
    return pool(op, call.output, _scene(call, call.input), _sampling(call, call.output_size))


def pool_rotated_backward(op: str, call: Call, grad_output: Tensor) -> Launch:
    return pool_backward(
        op, grad_output, _scene(call, call.output), _sampling(call, grad_output.shape[2:]), call.accumulate
    )


def _scene(call: Call, feature_map: Tensor) -> Scene:
    return scene_of((Level(as_view(feature_map), call.spatial_scale),), call.rois)._replace(anchor=_CENTRE)


def _sampling(call: Call, bins: Sequence[int]) -> Sampling:
    return Sampling(_sample, ((bins[0], bins[1]), settings_of(call)), PAIRED)


@noinline
def _sample(rows: Axis, columns: Axis, rois: View, row: int, scale: Scalar, options: tuple[Pair, Settings]) -> None:
    real, ((height, width), settings) = type(scale), options
    shift, angle = real(0.5 if settings.aligned else 0), float(rois[row, 5]) * settings.turn
    cx, cy = scaled(rois[row, 1], scale) - shift, scaled(rois[row, 2], scale) - shift
    cos, sin, lengths = real(math.cos(angle)), real(math.sin(angle)), (columns.length, rows.length)
    across = _side(scaled(rois[row, 3], scale), width, cx, cy, cos, sin, lengths, settings)
    down = _side(scaled(rois[row, 4], scale), height, cx, cy, -sin, cos, lengths, settings)
    y_share, x_share, count = 1 / down.samples, 1 / across.samples, 0
    for i in range(height):
        top, lines = _places(down, i)
        for j in range(width):
            rows.starts[i * width + j] = columns.starts[i * width + j] = count
            left, length = _places(across, j)
            for line in range(lines if length else 0):
                v = (top + real(line)) * down.step
                first, stop = 0, length
                if length > _LONG_ROW:
                    first, stop = _near_map(cx - v * sin, across.step * cos, left, columns.length, first, stop)
                    first, stop = _near_map(cy + v * cos, across.step * sin, left, rows.length, first, stop)
                for number in range(first, stop):
                    u = (left + real(number)) * across.step
                    x, y = cx + (u * cos - v * sin), cy + (u * sin + v * cos)
                    if (y >= -1) & (y <= real(rows.length)) & (x >= -1) & (x <= real(columns.length)):
                        _set_taps(rows, count, y, y_share)
                        _set_taps(columns, count, x, x_share)
                        count += 2
    rows.starts[rows.lists] = columns.starts[columns.lists] = count


@inline
def _side(
    extent: Scalar, bins: int, x: Scalar, y: Scalar, dx: Scalar, dy: Scalar, lengths: Pair, settings: Settings
) -> _Side:
    """For a side that runs along ``(dx, dy)``, of a box around ``(x, y)``."""
    real, ratio = type(extent), settings.sampling_ratio
    size = (extent if settings.aligned else maximum(extent, 1)) / real(bins)
    if ratio:
        return _Side(bins, real(ratio), size / real(ratio), real(-math.inf), real(math.inf), ratio)
    samples, width, height = maximum(ceil(size), 0), real(lengths[0]), real(lengths[1])
    middle = (width * 0.5 - x) * dx + (height * 0.5 - y) * dy
    reach, half = abs(dx) * (width * 0.5 + 2) + abs(dy) * (height * 0.5 + 2), samples * real(bins) * 0.5
    step, phase = size / samples, real(0.5 if floor(half) == half else 0)
    low, high = floor((middle - reach) / step) - phase, ceil((middle + reach) / step) + phase
    # Where a bin has several samples, they are over half a pixel apart.
    return _Side(bins, samples, step, low, high, 2 * (lengths[0] + lengths[1]) + 20 if samples > 0 else 0)


@inline
def _places(side: _Side, number: int) -> tuple[Scalar, int]:
    """A bin's first place that can be on the map, and how many follow."""
    edge = type(side.step)(number - side.bins * 0.5)
    first, last = maximum(side.low, edge * side.samples + 0.5), minimum(side.high, (edge + 1) * side.samples - 0.5)
    return first, clamped(last - first + 1, 0, side.most)


@inline
def _near_map(middle: Scalar, slope: Scalar, left: Scalar, length: int, first: int, stop: int) -> Pair:
    """Those of a range of a row's samples that can be on the map along one of its axes."""
    a, b = (-2 - middle) / slope - left, (length + 2 - middle) / slope - left
    return clamped(minimum(a, b), first, stop), clamped(maximum(a, b) + 1, first, stop)


@inline
def _set_taps(axis: Axis, place: int, position: Scalar, share: Scalar) -> None:
    below, above, fraction = neighbours(position, axis.length)
    set_tap(axis, place, below, (1 - fraction) * share)
    set_tap(axis, place + 1, above, fraction * share)
