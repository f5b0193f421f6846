import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._engines.roi.cpu.boxes import Axis, Level, Rule, Span, clamped, scaled
from ..._engines.roi.cpu.pooling import Pooled, pool
from ..._engines.roi.cpu.reading import Pixels, row_of
from ..._engines.roi.cpu.scattering import Plane, scatter
from ..._runtime.cpu.language import (
    DType,
    Lanes,
    Launch,
    Scalar,
    View,
    ceil,
    floor,
    inline,
    load,
    maximum,
    noinline,
    retyped,
    splat,
    where,
)
from ..._runtime.dispatch.schema import Call
from .checks import check_argmax


class _Settings(NamedTuple):
    caffe_bins: int
    index_dtype: DType


class _Cell(NamedTuple):
    pixel: int


def roi_pool(call: Call) -> Launch:
    outputs, levels = [call.output, call.argmax], (Level(call.input, call.spatial_scale),)
    rule = Rule(_frame, _plan, _blank, _Settings(int(call.caffe_bins), call.argmax.dtype))
    # A single lane would branch on each comparison, and mispredict.
    return pool("roi_pool", outputs, levels, call.rois, rule, _largest_pixel, narrowest=4)


def roi_pool_backward(call: Call) -> Launch | None:
    argmax, grads = call.argmax, call.grad_output
    check = functools.partial(check_argmax, argmax, call.map_size[1] * call.map_size[2])
    return scatter("roi_pool", call.output, grads, call.rois, [argmax], _add_at_argmax, call.accumulate, check)


@inline
def _blank(coordinate: Scalar, weight: DType) -> _Cell:
    return _Cell(0)


@inline
def _frame(low: Scalar, high: Scalar, scale: Scalar, settings: _Settings) -> tuple[Scalar, Scalar]:
    one = type(low)(1)
    if settings.caffe_bins:
        start = _round_away(scaled(low, scale))
        return start, maximum(_round_away(scaled(high, scale)) - start + one, 1)
    return scaled(low, scale), scaled(high + one, scale) - scaled(low, scale)


@inline
def _round_away(value: Scalar) -> Scalar:
    whole = floor(abs(value))
    return math.copysign(whole + floor((abs(value) - whole) * type(value)(2)), value)


@noinline
def _plan(axis: Axis, span: Span, bins: int, settings: _Settings) -> None:
    real, count = type(span.start), 0
    size = span.extent / real(bins)
    for number in range(bins):
        axis.starts[number] = count
        low, high = real(number) * size, real(number + 1) * size
        if settings.caffe_bins:
            first, stop = floor(low) + span.start, ceil(high) + span.start
        else:
            first, stop = floor(low + span.start), ceil(high + span.start)
        if span.extent > 0:
            for pixel in range(clamped(first, span.low, span.high), clamped(stop, span.low, span.high)):
                axis.taps[count] = _Cell(pixel)
                count += 1
    axis.starts[bins] = count


@inline
def _largest_pixel(
    pixels: Pixels, rows: Axis, i: int, columns: Axis, j: int, lanes: Lanes, settings: _Settings
) -> Pooled:
    indices = retyped(lanes, settings.index_dtype)
    height, width = rows.starts[i + 1] - rows.starts[i], columns.starts[j + 1] - columns.starts[j]
    if height == 0 or width == 0:
        return splat(lanes, 0), splat(indices, -1), None
    top, left = rows.taps[rows.starts[i]].pixel, columns.taps[columns.starts[j]].pixel
    best, argmax = splat(lanes, -math.inf), splat(indices, top * pixels.width + left)
    for y in range(top, top + height):
        row = row_of(pixels, y)
        for x in range(left, left + width):
            value = load(row + x * pixels.column_stride, lanes)
            # The first NaN wins, and then nothing else does.
            wins = ~(value <= best) & (best == best)
            best, argmax = where(wins, value, best), where(wins, indices.dtype(y * pixels.width + x), argmax)
    return best, argmax, None


@inline
def _add_at_argmax(plane: Plane, grad: Scalar, winners: Sequence[View[int]], index: tuple[int, int, int]) -> bool:
    pixel = winners[0][index]
    if 0 <= pixel < plane.height * plane.width:
        plane.origin[pixel * plane.stride] += grad
        return True
    return pixel == -1
