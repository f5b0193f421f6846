"""upfirdn2d on the CPU, which multiplies no inserted zero and computes no dropped output.

Every `up`-th output of a row has the same taps: they form a phase, and each of its values is the same sum of terms. A
thread keeps the input rows that it still needs in a ring. With a separable filter they are already filtered along their
length there. `cpu_rows.py` has what is done to one row.
"""

from typing import NamedTuple

import torch

from ..._runtime.cpu.language import (
    STREAMED_BYTES,
    Launch,
    Pointer,
    Task,
    View,
    at,
    fault_in,
    inline,
    int64,
    kernel,
    lanes_for,
    lanes_of,
    maximum,
    minimum,
    scratch,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import is_channels_last
from .cpu_rows import Ahead, Layout, Plane, Term, pack, place_of, sum_phase, write, write_phase
from .op import Axis, axes_of

# Of a ring, which the first-level cache should hold, unless the filter would then overhang most of a tile.
_RING_BYTES = 32 << 10
# Fewer values than this do not repay waking another thread.
_THREAD_WORK = 1 << 15


class _Division(NamedTuple):
    """An item is a tile of a plane's columns, in a band of its rows."""

    tiles: int
    steps: int  # The outputs of each phase in a tile.
    bands: int
    slots: int  # The rows in the ring.


class _Filter(NamedTuple):
    taps: View  # A separable one repeats its row.
    rows: Axis
    columns: Axis
    is_separable: int
    is_flipped: int
    gain: float


def upfirdn2d(call: Call) -> Launch:
    output, (rows, columns), lanes = call.output, axes_of(call), lanes_for(call.output.dtype, 4)
    batch, channels, height, width = output.shape
    depth, is_separable = channels if is_channels_last(output) else 1, call.filter.dim() == 1
    slots, overhang = -(-rows.taps // rows.up), -(-columns.taps // (columns.up * columns.down)) + 1
    steps, ring_bytes = -(-width // columns.up), 4 * slots * depth * (columns.up if is_separable else columns.down)
    tiles = -(-steps // max(_RING_BYTES // ring_bytes, 8 * overhang, 8 * lanes.count // depth))
    steps = -(-steps // tiles)
    pixel = lanes_of(output.dtype, min(1 << (depth - 1).bit_length(), lanes.count // 4))
    run = ((steps + overhang) * depth // lanes.count + 2) * lanes.count
    layout = Layout(columns.up, columns.down, depth, run, int(output.nbytes >= STREAMED_BYTES), lanes, pixel)
    threads = min(torch.get_num_threads(), 1 + max(call.input.numel(), output.numel()) // _THREAD_WORK)
    strips = batch * channels // depth * tiles
    bands = min(-(-4 * threads // strips), -(-height // (4 * rows.taps))) if threads > 1 else 1
    if layout.streams:
        fault_in(output)
    filter = _Filter(
        call.filter.expand(rows.taps, -1), rows, columns, int(is_separable), int(call.flip_filter), call.gain
    )
    division = _Division(tiles, steps, bands, slots)
    return _filter(strips * bands, output, call.input, filter, division, layout, threads=threads)


@kernel
def _filter(task: Task, output: View, input: View, filter: _Filter, division: _Division, layout: Layout) -> None:
    (tiles, steps, bands, slots), (_, rows, columns, is_separable, _, _) = division, filter
    real, run = layout.lanes.dtype, layout.run
    slot_size = (columns.up if is_separable else columns.down) * run
    ring, packed = zeros(task, real, slots * slot_size), zeros(task, real, columns.down * run)
    phases, line = zeros(task, real, columns.up * run), zeros(task, real, maximum(columns.up, columns.down) * run)
    (across, starts), down = _terms_across(task, filter, layout), scratch(task, Term(0, real(0)), slots * columns.taps)
    for item in task:
        source, target = _plane(input, item // tiles // bands, layout), _plane(output, item // tiles // bands, layout)
        band, left = item // tiles % bands, item % tiles * steps * columns.up
        right = minimum(left + steps * columns.up, target.width)
        span = _inputs(columns, left)[0], _inputs(columns, right - 1)[1]
        first_row, next_row, slot = target.height * band // bands, 0, 0
        for y in range(first_row, target.height * (band + 1) // bands):
            top, bottom = _inputs(rows, y)
            top, bottom = maximum(top, 0), minimum(bottom, source.height)
            for row in range(maximum(top, next_row), bottom):
                slot = 0 if slot == slots - 1 else slot + 1
                pack(packed if is_separable else ring + slot * slot_size, source, row, span, layout, line)
                for phase in range(columns.up if is_separable else 0):
                    terms = across + starts[phase], starts[phase + 1] - starts[phase]
                    sum_phase(ring + (slot * slot_size + phase * run), packed, terms, right - left, layout)
            next_row = maximum(bottom, next_row)
            ahead = Ahead(source, _inputs(rows, y + 1)[1], _inputs(rows, y + 2)[1], span[0])
            for phase in range(columns.up):
                count, first_tap = 0, top * rows.up - y * rows.down + rows.before
                for row in range(top, bottom):
                    age, tap = bottom - 1 - row, first_tap + (row - top) * rows.up
                    offset = (slot - age if age <= slot else slot - age + slots) * slot_size
                    if is_separable:
                        down[count], count = (
                            Term(offset + phase * run, real(_tap(filter, 0, tap) * filter.gain)),
                            count + 1,
                        )
                    for number in range(starts[phase], 0 if is_separable else starts[phase + 1]):
                        place, weight = across[tap * starts[columns.up] + number]
                        down[count], count = Term(offset + place, weight), count + 1
                write_phase(target, y, (left, right), phase, phases, ring, (down, count), is_separable, ahead, layout)
            write(target, y, (left, right), phases, layout, line)


@inline
def _inputs(axis: Axis, output: int) -> tuple[int, int]:
    """The range of the inputs that an output reads."""
    place = output * axis.down - axis.before
    if axis.up == 1:
        return place, place + axis.taps
    return -(-place // axis.up), (place + axis.taps - 1) // axis.up + 1


@inline
def _plane(tensor: View, number: int, layout: Layout) -> Plane:
    (_, channels, height, width), channel = tensor.shape, number * layout.depth
    return Plane(at(tensor, channel // channels, channel % channels), tensor.strides[1:], height, width)


@inline
def _tap(filter: _Filter, row: int, column: int) -> float:
    height, width = filter.taps.shape
    return filter.taps[row, column] if filter.is_flipped else filter.taps[height - 1 - row, width - 1 - column]


@inline
def _terms_across(task: Task, filter: _Filter, layout: Layout) -> tuple[Pointer[Term], Pointer[int]]:
    """The terms of each row of the filter in a packed row, phase by phase, and where in a row each phase starts."""
    (taps, up, down, before), height, real = filter.columns, filter.rows.taps, layout.lanes.dtype
    starts = zeros(task, int64, up + 1)
    for phase in range(up):
        starts[phase + 1] = starts[phase] + (taps - (before - phase * down) % up + up - 1) // up
    terms, number = scratch(task, Term(0, real(0)), height * starts[up]), 0
    for phase in range(up):
        for tap in range((before - phase * down) % up, taps, up):
            place = place_of((phase * down + tap - before) // up + before // up, layout)
            for row in range(height):
                weight = _tap(filter, row, tap) * (1.0 if filter.is_separable else filter.gain)
                terms[row * starts[up] + number] = Term(place, real(weight))
            number += 1
    return terms, starts
