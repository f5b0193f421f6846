"""`match`. The sums of a band stay in scratch memory, and each chunk of channels adds to them."""

from collections.abc import Sequence

from torch import Tensor

from ...._runtime.cpu.language import (
    REGISTERS,
    Lanes,
    Launch,
    Pointer,
    Task,
    View,
    copy_matrix,
    fill,
    fma_each,
    inline,
    kernel,
    lanes_for,
    load,
    load_each,
    minimum,
    store_each,
    zeros,
)
from ..window import Window
from .bands import Division, band_of, clear_outside, divide, pack, planes_of, row_at, within

_CHUNK = 32
_Two = tuple[Pointer, Pointer]


def match(weights: Tensor, coarse: Tensor, fine: Tensor, window: Window) -> Launch:
    division, items, threads = divide(coarse, window, min(_CHUNK, coarse.shape[1] // window.groups))
    # A row of the window goes in equal blocks of taps, and then a rest. Each tap takes two registers.
    blocks = -(-window.side // (REGISTERS // 2 - 2))
    taps, lanes = -(-window.side // blocks), lanes_for(coarse.dtype)
    rest = (lanes,) * (window.side % taps) or None
    return _match(items, weights, coarse, fine, division, (lanes,) * taps, rest, threads=threads)


@kernel
def _match(
    task: Task,
    weights: View,
    coarse: View,
    fine: View,
    division: Division,
    stack: Sequence[Lanes],
    rest: Sequence[Lanes] | None,
) -> None:
    side, _, scale, _, _, band_rows, chunk, step, span, pitch = division
    taps, width = side * side, fine.shape[3]
    # A row of taps that nothing wants goes into the first one, which is spare.
    sums = zeros(task, fine.dtype, (side + band_rows * scale * taps) * span) + side * span
    packed = zeros(task, fine.dtype, minimum(band_rows + side - 1, coarse.shape[2]) * chunk * pitch)
    centres, line = zeros(task, fine.dtype, band_rows * scale * chunk * span), zeros(task, fine.dtype, chunk * span)
    for item in task:
        to, sources, own = (
            planes_of(weights, division, item),
            planes_of(coarse, division, item),
            planes_of(fine, division, item),
        )
        top, bottom = band_of(division, item, sources.height)
        rows, count = within(top - side // 2, bottom - top + side - 1, sources.height), (bottom - top) * scale
        fill(sums, count * taps * span, 0)
        for first in range(0, own.channels, chunk):
            channels = first, minimum(first + chunk, own.channels)
            pack(packed + side // 2 * step, (pitch, chunk * pitch), sources, channels, rows, scale, line)
            pack(centres, (span, chunk * span), own, channels, (top * scale, bottom * scale), 1, line)
            for row in range(0, count, 2):
                upper, lower = top + row // scale - side // 2, top + minimum(row + 1, count - 1) // scale - side // 2
                reach = within(upper, lower - upper + side, sources.height)
                for x in range(0, span, stack[0].count):
                    pair = centres + (row * chunk * span + x), centres + ((row + 1) * chunk * span + x)
                    for y in range(reach[0], reach[1]):
                        above = (row * side + y - upper) if y - upper < side else -1
                        below = ((row + 1) * side + y - lower) if y >= lower and row + 1 < count else -1
                        totals = sums + (above * side * span + x), sums + (below * side * span + x)
                        pixels = packed + ((y - rows[0]) * chunk * pitch + x)
                        _add_row(totals, pair, pixels, channels[1] - first, division, stack, rest)
        clear_outside(sums, count, width, division)
        for row in range(count):
            place, strides = row_at(to, 0, top * scale + row), (to.strides[0], to.strides[2])
            copy_matrix(place, strides, sums + row * taps * span, (span, 1), taps, width)


@inline
def _add_row(
    totals: _Two,
    centres: _Two,
    pixels: Pointer,
    channels: int,
    division: Division,
    stack: Sequence[Lanes],
    rest: Sequence[Lanes] | None,
) -> None:
    whole = division.side // len(stack) * len(stack)
    for tap in range(0, whole, len(stack)):
        _add_taps(totals, centres, pixels, tap, channels, division, stack)
    if rest is not None:
        _add_taps(totals, centres, pixels, whole, channels, division, rest)


@inline
def _add_taps(
    totals: _Two, centres: _Two, pixels: Pointer, tap: int, channels: int, division: Division, stack: Sequence[Lanes]
) -> None:
    step, span, lanes = division.step, division.span, stack[0]
    above, below = load_each(totals[0] + tap * span, span, stack), load_each(totals[1] + tap * span, span, stack)
    for channel in range(channels):
        values = load_each(pixels + (channel * division.pitch + tap * step), step, stack)
        above = fma_each(load(centres[0] + channel * span, lanes), values, above)
        below = fma_each(load(centres[1] + channel * span, lanes), values, below)
    store_each(totals[0] + tap * span, span, above)
    store_each(totals[1] + tap * span, span, below)
