"""upfirdn2d on the CPU, which multiplies no inserted zero and computes no dropped output.

Every `up`-th output of a row has the same taps: they form a phase. Their inputs lie `down` apart, so a row is dealt out
to `down` runs, and each tap of a phase is then one run of vectors. A thread keeps the rows that it still needs in a
ring. With a separable filter they are already filtered along their length there.

A channels-last map is a plane whose pixels are several values deep.
"""

from typing import NamedTuple

import torch

from ..._runtime.cpu.language import (
    STREAMED_BYTES,
    Lanes,
    Launch,
    Pair,
    Pointer,
    Scalar,
    Task,
    View,
    at,
    copy_matrix,
    deinterleave,
    fault_in,
    fill,
    fma,
    inline,
    interleave,
    kernel,
    lanes_for,
    load,
    maximum,
    minimum,
    noinline,
    one_register,
    scratch,
    splat,
    store,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import is_channels_last
from .op import Axis, axes_of

# Of a ring, which the first-level cache should hold, unless the filter would then overhang most of a tile.
_RING_BYTES = 32 << 10
# Fewer multiply-adds than this do not repay waking another thread.
_THREAD_WORK = 1 << 19


class _Division(NamedTuple):
    """An item is a tile of a plane's columns, in a band of its rows."""

    rows: Axis
    columns: Axis
    depth: int
    tiles: int
    steps: int  # The outputs of each phase in a tile.
    bands: int
    slots: int  # The rows in the ring.
    run: int  # The room for a run or a phase, in values.
    lanes: Lanes


class _Plane(NamedTuple):
    origin: Pointer
    strides: tuple[int, int, int]  # along the depth, down, and across
    height: int
    width: int


class _Term(NamedTuple):
    """A run of values, by its place in some memory, and their weight."""

    place: int
    weight: Scalar


def upfirdn2d(call: Call) -> Launch:
    output, (rows, columns), lanes = call.output, axes_of(call), lanes_for(call.output.dtype, 4)
    batch, channels, height, width = output.shape
    depth = channels if is_channels_last(output) and channels >= lanes.count // 4 else 1
    slots, overhang = -(-rows.taps // rows.up), -(-columns.taps // (columns.up * columns.down)) + 1
    runs = columns.down if call.filter.dim() == 2 else columns.up
    steps = -(-width // columns.up)
    tiles = -(-steps // max(_RING_BYTES // (4 * slots * runs * depth), 4 * overhang, 8 * lanes.count // depth))
    steps = -(-steps // tiles)
    run = ((steps + overhang) * depth // lanes.count + 2) * lanes.count
    threads = min(torch.get_num_threads(), 1 + max(call.input.numel(), output.numel()) * 16 // _THREAD_WORK)
    columns_of_items = batch * channels // depth * tiles
    bands = min(-(-4 * threads // columns_of_items), -(-height // (4 * rows.taps))) if threads > 1 else 1
    division = _Division(rows, columns, depth, tiles, steps, bands, slots, run, lanes)
    if streams := output.nbytes >= STREAMED_BYTES:
        fault_in(output)
    filter = call.filter.expand(rows.taps, -1)
    settings = call.filter.dim() == 1, call.flip_filter, call.gain, streams
    return _filter(columns_of_items * bands, output, call.input, filter, division, *settings, threads=threads)


@kernel
def _filter(
    task: Task,
    output: View,
    input: View,
    filter: View,
    division: _Division,
    separable: bool,
    flipped: bool,
    gain: float,
    streams: bool,
) -> None:
    rows, columns, depth, tiles, steps, bands, slots, run, lanes = division
    slot_size = (columns.up if separable else columns.down) * run
    ring, runs = _zeros(task, lanes, slots * slot_size), _zeros(task, lanes, columns.down * run)
    phases, line = _zeros(task, lanes, columns.up * run), _zeros(task, lanes, maximum(columns.up, columns.down) * run)
    terms = scratch(task, _Term(0, lanes.dtype(0)), slots * columns.taps)
    across, starts = _terms_across(task, filter, division, flipped, 1.0 if separable else gain)
    for item in task:
        source, target = _plane(input, item // tiles // bands, depth), _plane(output, item // tiles // bands, depth)
        band, left = item // tiles % bands, item % tiles * steps * columns.up
        width = minimum(steps * columns.up, target.width - left)
        count, first = (
            (width + columns.up - 1) // columns.up * depth,
            -((columns.before - left * columns.down) // columns.up),
        )
        span = first, ((left + width - 1) * columns.down + columns.taps - 1 - columns.before) // columns.up + 1
        next_row = 0
        for y in range(target.height * band // bands, target.height * (band + 1) // bands):
            place = y * rows.down - rows.before
            top = maximum(-(-place // rows.up), 0)
            bottom = minimum((place + rows.taps - 1) // rows.up + 1, source.height)
            for row in range(maximum(top, next_row), bottom):
                slot = ring + row % slots * slot_size
                _deal(runs if separable else slot, source, row, span, division, line)
                for phase in range(columns.up if separable else 0):
                    _sum(
                        slot + phase * run,
                        runs,
                        across + starts[phase],
                        starts[phase + 1] - starts[phase],
                        count,
                        lanes,
                    )
            next_row = bottom
            for phase in range(columns.up):
                listed = 0
                for row in range(top, bottom):
                    tap, offset = row * rows.up - place, row % slots * slot_size
                    if separable:
                        weight = lanes.dtype(gain * filter[0, tap if flipped else rows.taps - 1 - tap])
                        terms[listed], listed = _Term(offset + phase * run, weight), listed + 1
                    else:
                        for number in range(starts[phase], starts[phase + 1]):
                            term = across[tap * columns.taps + number]
                            terms[listed], listed = _Term(offset + term.place, term.weight), listed + 1
                _sum(phases + phase * run, ring, terms, listed, count, lanes)
            _write(target, y, (left, left + width), phases, division, line, streams)


@inline
def _zeros(task: Task, lanes: Lanes, count: int) -> Pointer:
    memory = scratch(task, lanes.dtype, count)
    fill(memory, count, 0)
    return memory


@inline
def _plane(tensor: View, number: int, depth: int) -> _Plane:
    _, channels, height, width = tensor.shape
    return _Plane(at(tensor, number * depth // channels, number * depth % channels), tensor.strides[1:], height, width)


@inline
def _terms_across(
    task: Task, filter: View, division: _Division, flipped: bool, gain: float
) -> tuple[Pointer[_Term], Pointer[int]]:
    """The terms of each row of the filter in a dealt row, phase by phase, and where in a row each phase starts."""
    (taps, up, down, before), height, real = division.columns, division.rows.taps, division.lanes.dtype
    terms, starts = scratch(task, _Term(0, real(0)), height * taps), scratch(task, 0, up + 1)
    starts[0] = number = 0
    for phase in range(up):
        for tap in range((before - phase * down) % up, taps, up):
            pixel = (phase * down + tap - before) // up + before // up
            place = pixel % down * division.run + pixel // down * division.depth
            for row in range(height):
                weight = filter[row, tap] if flipped else filter[height - 1 - row, taps - 1 - tap]
                terms[row * taps + number] = _Term(place, real(gain * weight))
            number += 1
        starts[phase + 1] = number
    return terms, starts


@noinline
def _deal(runs: Pointer, plane: _Plane, row: int, span: Pair, division: _Division, line: Pointer) -> None:
    """Deal a range of a row's pixels out to `down` runs. Those beyond the map are zeros."""
    depth, down, run, (by_depth, by_row, by_column) = division.depth, division.columns.down, division.run, plane.strides
    start = minimum(maximum(span[0], 0), span[1])
    stop = maximum(minimum(span[1], plane.width), start)
    pixels = plane.origin + row * by_row
    if down == 1 or depth == 1:
        whole = runs if down == 1 else line
        fill(whole, (start - span[0]) * depth, 0)
        to, strides = whole + (start - span[0]) * depth, (by_depth, by_column)
        copy_matrix(to, (1, depth), pixels + start * by_column, strides, depth, stop - start)
        fill(whole + (stop - span[0]) * depth, (span[1] - stop) * depth, 0)
        if down > 1:
            deinterleave(runs, run, line, down, span[1] - span[0])
        return
    for number in range(span[1] - span[0]):
        to, x = runs + (number % down * run + number // down * depth), span[0] + number
        if start <= x < stop:
            copy_matrix(to, (0, 1), pixels + x * by_column, (0, by_depth), 1, depth)
        else:
            fill(to, depth, 0)


@noinline
def _sum(to: Pointer, memory: Pointer, terms: Pointer[_Term], length: int, count: int, lanes: Lanes) -> None:
    """Set `count` values, rounded up to whole registers, to the sum of some terms."""
    register, wide = one_register(lanes.dtype), count // lanes.count * lanes.count
    for x in range(0, wide, lanes.count):
        _sum_vector(to + x, memory + x, terms, length, lanes)
    for x in range(wide, count, register.count):
        _sum_vector(to + x, memory + x, terms, length, register)


@inline
def _sum_vector(to: Pointer, memory: Pointer, terms: Pointer[_Term], length: int, lanes: Lanes) -> None:
    total = splat(lanes, 0)
    for number in range(length):
        place, weight = terms[number]
        total = fma(weight, load(memory + place, lanes), total)
    store(to, total)


@noinline
def _write(
    plane: _Plane, row: int, span: Pair, phases: Pointer, division: _Division, line: Pointer, streams: bool
) -> None:
    depth, up, width, (by_depth, by_row, by_column) = (
        division.depth,
        division.columns.up,
        span[1] - span[0],
        plane.strides,
    )
    pixels = plane.origin + (row * by_row + span[0] * by_column)
    if up > 1 and depth == 1:
        interleave(line, phases, division.run, up, width)
        phases, up = line, 1
    for phase in range(up):
        count = (width - phase + up - 1) // up
        strides = by_depth, by_column * up
        copy_matrix(pixels + phase * by_column, strides, phases + phase * division.run, (1, depth), depth, count)
