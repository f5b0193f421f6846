from collections.abc import Sequence
from typing import NamedTuple

from ..._engines.roi.cpu.align import Settings, average_rule, bin_samples, frame, neighbours, sample_position
from ..._engines.roi.cpu.boxes import Axis, Level, Rule, Span
from ..._engines.roi.cpu.pooling import Pooled, pool, weighted_sum
from ..._engines.roi.cpu.reading import Pixels, row_of
from ..._engines.roi.cpu.scattering import Plane, scatter
from ..._engines.roi.cpu.spreading import spread
from ..._runtime.cpu.language import (
    DType,
    Lanes,
    Launch,
    Pointer,
    Scalar,
    Vector,
    View,
    fma,
    inline,
    load,
    noinline,
    retyped,
    splat,
    where,
)
from ..._runtime.dispatch.schema import Call


def roi_align(call: Call) -> Launch:
    levels, rule = (Level(call.input, call.spatial_scale),), average_rule(call.sampling_ratio, call.aligned)
    return pool("roi_align", [call.output], levels, call.rois, rule, weighted_sum)


def roi_align_backward(call: Call) -> Launch:
    levels, rule = (Level(call.output, call.spatial_scale),), average_rule(call.sampling_ratio, call.aligned)
    return spread("roi_align", levels, call.grad_output, call.rois, rule, call.accumulate)


def roi_align_max(call: Call) -> Launch:
    outputs, levels = [call.output, call.winner_y, call.winner_x], (Level(call.input, call.spatial_scale),)
    rule = Rule(frame, _plan_samples, _blank, Settings(call.sampling_ratio, int(call.aligned)), call.sampling_ratio)
    return pool("roi_align", outputs, levels, call.rois, rule, _largest_sample)


def roi_align_max_backward(call: Call) -> Launch | None:
    winners = [call.winner_y, call.winner_x]
    return scatter("roi_align", call.output, call.grad_output, call.rois, winners, _add_at_winners, call.accumulate)


class _Neighbour(NamedTuple):
    """Each sample has two in a row: the pixel below it and the one above. Outside the map both weights are 0."""

    pixel: int
    weight: Scalar
    position: Scalar


@inline
def _blank(coordinate: Scalar, weight: DType) -> _Neighbour:
    return _Neighbour(0, weight(0), coordinate)


@noinline
def _plan_samples(axis: Axis, span: Span, bins: int, settings: Settings) -> None:
    starts, taps = axis
    weight, count = type(taps[0].weight), 0
    for number in range(bins):
        starts[number] = count
        low, size, samples, visited = bin_samples(span, bins, number, settings)
        was_inside = True
        for sample in range(visited):
            position = sample_position(low, size, samples, sample)
            inside = -1 <= position <= span.length
            # Of a run of samples outside the map, all 0, only the first can win.
            if inside or was_inside:
                below, above, fraction = neighbours(position, span.length, span.low, span.high)
                taps[count] = _Neighbour(below, weight(1 - fraction if inside else 0), position)
                taps[count + 1] = _Neighbour(above, weight(fraction if inside else 0), position)
                count += 2
            was_inside = inside
    starts[bins] = count


@inline
def _largest_sample(
    pixels: Pixels, rows: Axis, i: int, columns: Axis, j: int, lanes: Lanes, settings: Settings
) -> Pooled:
    position: Scalar = rows.taps[0].position
    coordinates = retyped(lanes, type(position))
    first_row, first_column = rows.starts[i], columns.starts[j]
    best, best_y, best_x = splat(lanes, 0), splat(coordinates, -1), splat(coordinates, -1)
    for row in range(first_row, rows.starts[i + 1], 2):
        y = rows.taps[row].position
        for column in range(first_column, columns.starts[j + 1], 2):
            value = _interpolate(pixels, rows.taps + row, columns.taps + column, lanes)
            wins = (~(value <= best) & (best == best)) | (row == first_row and column == first_column)
            x = columns.taps[column].position
            best, best_y = where(wins, value, best), where(wins, y, best_y)
            best_x = where(wins, where(x == -1 and y == -1, coordinates.dtype(0), x), best_x)
    return best, best_y, best_x


@inline
def _interpolate(pixels: Pixels, rows: Pointer[_Neighbour], columns: Pointer[_Neighbour], lanes: Lanes) -> Vector:
    value = splat(lanes, 0)
    for i in range(2):
        for j in range(2):
            weight = rows[i].weight * columns[j].weight
            if weight != 0:
                pixel = row_of(pixels, rows[i].pixel) + columns[j].pixel * pixels.column_stride
                value = fma(load(pixel, lanes), weight, value)
    return value


@inline
def _add_at_winners(plane: Plane, grad: Scalar, winners: Sequence[View], index: tuple[int, int, int]) -> bool:
    (origin, stride, height, width), y, x = plane, winners[0][index], winners[1][index]
    real = origin.dtype
    if -1 <= y <= height and -1 <= x <= width and not (y == -1 and x == -1):
        top, bottom, down = neighbours(y, height, 0, height)
        left, right, across = neighbours(x, width, 0, width)
        for pixel_y, row_weight in ((top, real(1 - down)), (bottom, real(down))):
            for pixel_x, weight in ((left, real(1 - across)), (right, real(across))):
                if row_weight * weight != 0:
                    origin[(pixel_y * width + pixel_x) * stride] += row_weight * weight * grad
    return True
