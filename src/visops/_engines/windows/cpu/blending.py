"""`blend` and `spread`. The second is the first with the window turned round, and `scale` times as tall."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ...._runtime.cpu.language import (
    CACHE_LINE,
    REGISTERS,
    STREAMED_BYTES,
    Lanes,
    Launch,
    Pair,
    Pointer,
    Task,
    Vector,
    View,
    copy_matrix,
    deinterleave,
    fault_in,
    fma_each,
    inline,
    kernel,
    lanes_for,
    load,
    load_each,
    maximum,
    minimum,
    noinline,
    one_register,
    splat_each,
    store,
    store_each,
    stream_run,
    zeros,
)
from ...._runtime.memory import is_channels_last
from ..window import Window
from .bands import Division, Planes, band_of, clear_outside, divide, pack, planes_of, row_at, within

# A cache line of a channels-last map.
_CHUNK = 16


class _Filter(NamedTuple):
    """An output row's weights, ``(rows, side, span)``, and the source rows that they apply to."""

    weights: Pointer
    top: int
    bottom: int


def blend(fine: Tensor, coarse: Tensor, weights: Tensor, window: Window) -> Launch:
    return _launch(fine, coarse, weights, window, False)


def spread(coarse: Tensor, fine: Tensor, weights: Tensor, window: Window) -> Launch:
    return _launch(coarse, fine, weights, window, True)


def _launch(output: Tensor, source: Tensor, weights: Tensor, window: Window, turned: bool) -> Launch:
    chunk = min(_CHUNK, 1 << (output.shape[1] // window.groups).bit_length() - 1)
    division, items, threads = divide(output if turned else source, window, chunk)
    # The sums of two rows take half the registers.
    stack = (lanes_for(output.dtype),) * min(chunk, REGISTERS // 4)
    has_whole_lines = (output.shape[1] // window.groups | chunk) * output.itemsize % CACHE_LINE == 0
    streams = output.nbytes >= STREAMED_BYTES and (has_whole_lines or not is_channels_last(output))
    fault_in(output)
    return _blend(items, output, source, weights, division, stack, turned, streams, threads=threads)


@kernel
def _blend(
    task: Task,
    output: View,
    source: View,
    weights: View,
    division: Division,
    stack: Sequence[Lanes],
    turned: bool,
    streams: bool,
) -> None:
    side, _, scale, _, _, band_rows, chunk, step, span, pitch = division
    # The rows of the source and of the output that one coarse row stands for.
    reads, writes = (scale, 1) if turned else (1, scale)
    tall, width = side * reads, weights.shape[3]
    own_weights, tile = (
        zeros(task, output.dtype, band_rows * scale * side * side * span),
        _new_tile(task, output, division),
    )
    packed = zeros(task, output.dtype, minimum((band_rows + side - 1) * reads, source.shape[2]) * chunk * pitch)
    line = zeros(task, output.dtype, (chunk + scale) * span)
    for item in task:
        to, planes = planes_of(output, division, item), planes_of(source, division, item)
        top, bottom = band_of(division, item, to.height // writes)
        rows, count = within((top - side // 2) * reads, (bottom - top + side - 1) * reads, planes.height), bottom - top
        taps = planes_of(weights, division, item)
        if turned:
            _pack_turned(own_weights, taps, (top, bottom), division)
        else:
            pack(
                own_weights, (span, side * side * span), taps, (0, side * side), (top * scale, bottom * scale), 1, line
            )
            clear_outside(own_weights, count * scale, width, division)

        for block in range(0, to.channels, chunk):
            first = minimum(block, to.channels - chunk)
            pack(packed + side // 2 * step, (pitch, chunk * pitch), planes, (first, first + chunk), rows, writes, line)
            for row in range(0, count * writes, 2):
                start = (top + row // writes - side // 2) * reads
                upper = _filter(own_weights + row * tall * side * span, start, tall, planes.height, division)
                start = (top + (row + 1) // writes - side // 2) * reads
                lower = _filter(own_weights + (row + 1) * tall * side * span, start, tall, planes.height, division)
                if row + 1 == count * writes:
                    lower = _Filter(lower.weights, upper.bottom, upper.bottom)
                for channel in range(0, chunk, len(stack)):
                    sums = tile + (channel * _tile_stride(division) + row * width)
                    origin = packed + (channel - rows[0] * chunk) * pitch
                    _blend_two_rows(sums, origin, upper, lower, width, division, stack)
            if reads > 1:
                _fold(tile, count * to.width, division, line)
            _write(to, first, (top * writes, bottom * writes), tile, division, line, streams)


@inline
def _tile_stride(division: Division) -> int:
    """A channel of the tile holds a band's rows without gaps, and what a last row's vectors overrun."""
    return (division.rows * division.scale + 3) * division.span


@inline
def _new_tile(task: Task, output: View, division: Division) -> Pointer:
    return zeros(task, output.dtype, division.chunk * _tile_stride(division))


@inline
def _filter(weights: Pointer, start: int, tall: int, height: int, division: Division) -> _Filter:
    """Its pointer is where the weights of the map's first row would be."""
    top, bottom = within(start, tall, height)
    return _Filter(weights + -start * division.side * division.span, top, bottom)


@noinline
def _pack_turned(to: Pointer, weights: Planes, band: Pair, division: Division) -> None:
    """For each coarse pixel, the weight that each fine pixel around it gives to it."""
    side, scale, span, by_column = division.side, division.scale, division.span, weights.strides[2]
    for y in range(band[0], band[1]):
        start = (y - side // 2) * scale
        top, bottom = within(start, side * scale, weights.height)
        for row in range(top, bottom):
            packed = to + ((y - band[0]) * side * scale + row - start) * side * span
            for column in range(side):
                reach, tap = (column - side // 2) * division.step, (side - (row - start) // scale) * side - 1 - column
                if abs(reach) < weights.width:
                    run = row_at(weights, tap, row) + maximum(reach, 0) * by_column
                    place = packed + (column * span + maximum(-reach, 0))
                    copy_matrix(place, (0, 1), run, (0, by_column), 1, weights.width - abs(reach))


@noinline
def _blend_two_rows(
    sums: Pointer,
    source: Pointer,
    upper: _Filter,
    lower: _Filter,
    width: int,
    division: Division,
    stack: Sequence[Lanes],
) -> None:
    """The vectors go from right to left, so that the upper row's last one cannot overwrite the lower row's first."""
    side, step, span, pitch, lanes = division.side, division.step, division.span, division.pitch, stack[0]
    for x in range(span - lanes.count, -1, -lanes.count):
        above = below = splat_each(stack, 0)
        above = _add_rows(
            above, source, upper.weights, (upper.top, minimum(lower.top, upper.bottom)), x, division, stack
        )
        for row in range(lower.top, upper.bottom):
            pixels, place = source + (row * division.chunk * pitch + x), row * side * span + x
            for _ in range(side):
                values = load_each(pixels, pitch, stack)
                above = fma_each(load(upper.weights + place, lanes), values, above)
                below = fma_each(load(lower.weights + place, lanes), values, below)
                pixels, place = pixels + step, place + span
        below = _add_rows(
            below, source, lower.weights, (maximum(lower.top, upper.bottom), lower.bottom), x, division, stack
        )
        store_each(sums + x, _tile_stride(division), above)
        store_each(sums + (width + x), _tile_stride(division), below)


@inline
def _add_rows(
    sums: Sequence[Vector],
    source: Pointer,
    weights: Pointer,
    rows: Pair,
    x: int,
    division: Division,
    stack: Sequence[Lanes],
) -> Sequence[Vector]:
    side, step, span, pitch = division.side, division.step, division.span, division.pitch
    for row in range(rows[0], rows[1]):
        pixels, weight = source + (row * division.chunk * pitch + x), weights + (row * side * span + x)
        for _ in range(side):
            sums = fma_each(load(weight, stack[0]), load_each(pixels, pitch, stack), sums)
            pixels, weight = pixels + step, weight + span
    return sums


@noinline
def _fold(tile: Pointer, pixels: int, division: Division, line: Pointer) -> None:
    """Add up each coarse pixel's fine columns, in place."""
    lanes, scale = one_register(tile.dtype), division.scale
    for channel in range(division.chunk):
        sums = tile + channel * _tile_stride(division)
        for x in range(0, pixels, lanes.count):
            count = minimum(lanes.count, pixels - x)
            deinterleave(line, lanes.count, sums + x * scale, scale, count * scale)
            total = load(line, lanes)
            for phase in range(1, scale):
                total += load(line + phase * lanes.count, lanes)
            store(sums + x, total, count)


@noinline
def _write(
    to: Planes, channel: int, rows: Pair, tile: Pointer, division: Division, line: Pointer, streams: bool
) -> None:
    (by_channel, by_row, by_column), stride = to.strides, _tile_stride(division)
    # Rows that follow one another in memory are written as one.
    at_once = maximum(rows[1] - rows[0], 1) if by_row == to.width * by_column else 1
    for row in range(rows[0], rows[1], at_once):
        place, sums, count = row_at(to, channel, row), tile + (row - rows[0]) * to.width, at_once * to.width
        if streams and by_column == 1:
            for number in range(division.chunk):
                stream_run(place + number * by_channel, sums + number * stride, count)
        elif streams:
            for first in range(0, count, division.span):
                pixels = minimum(division.span, count - first)
                copy_matrix(line, (1, division.chunk), sums + first, (stride, 1), division.chunk, pixels)
                for pixel in range(pixels):
                    stream_run(place + (first + pixel) * by_column, line + pixel * division.chunk, division.chunk)
        else:
            copy_matrix(place, (by_channel, by_column), sums, (stride, 1), division.chunk, count)
