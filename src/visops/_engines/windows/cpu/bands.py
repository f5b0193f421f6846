"""Dividing the maps into bands of rows, and moving a band into scratch memory and out."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    CACHE_LINE,
    Pair,
    Pointer,
    View,
    at,
    copy_matrix,
    copy_run,
    fill,
    inline,
    interleave,
    lanes_for,
    maximum,
    minimum,
    noinline,
    prefetch,
)
from ..window import Window

# Of a band's weights and packed rows, which the second-level cache should hold.
_BAND_BYTES = 640 << 10
# Fewer multiply-adds than this do not repay waking another thread.
_THREAD_WORK = 1 << 19


class Division(NamedTuple):
    """A dilated window reads only every so many rows, so those rows form a map of their own: a comb."""

    side: int
    groups: int
    scale: int
    combs: int
    bands: int  # in a comb
    rows: int  # Coarse ones, in a band.
    chunk: int  # The channels that are packed at once.
    step: int  # From tap to tap along a packed row.
    span: int  # A fine row, in whole vectors.
    pitch: int  # A packed row, with its margins.


class Planes(NamedTuple):
    """One group of channels, in one comb of one image."""

    origin: Pointer
    strides: tuple[int, int, int]
    channels: int
    height: int
    width: int


def divide(coarse: Tensor, window: Window, chunk: int) -> tuple[Division, int, int]:
    """The division, its items, and the threads to run them on."""
    (batch, _, height, width), (side, groups, scale, dilation) = coarse.shape, window
    threads = min(torch.get_num_threads(), 1 + coarse.numel() * (side * scale) ** 2 // _THREAD_WORK)
    count = lanes_for(coarse.dtype).count
    combs, step = min(dilation[0], height), min(dilation[1], width) * scale
    span = -(-width * scale // count) * count
    # With an odd number of vectors, rows do not meet in the same sets of the cache.
    pitch = (-(-(span + (side - 1) * step) // count) | 1) * count
    row_bytes = ((side * side + chunk) * scale * span + chunk * pitch) * max(coarse.itemsize, 4)
    comb_rows, maps = -(-height // combs), batch * groups * combs
    bands = max(-(-comb_rows * row_bytes // _BAND_BYTES), -(-2 * threads // maps) if threads > 1 else 1)
    rows = -(-comb_rows // bands)
    rows += rows * scale % 2
    bands = -(-comb_rows // rows)
    return Division(side, groups, scale, combs, bands, rows, chunk, step, span, pitch), maps * bands, threads


@inline
def planes_of(tensor: View, division: Division, item: int) -> Planes:
    (_, channels, height, width), (_, by_channel, by_row, by_column) = tensor.shape, tensor.strides
    groups, combs = division.groups, division.combs
    comb, number = item // division.bands % combs, item // division.bands // combs
    origin = at(tensor, number // groups, number % groups * (channels // groups), comb)
    rows = (height - comb + combs - 1) // combs
    return Planes(origin, (by_channel, by_row * combs, by_column), channels // groups, rows, width)


@inline
def row_at(planes: Planes, channel: int, row: int) -> Pointer:
    return planes.origin + (channel * planes.strides[0] + row * planes.strides[1])


@inline
def band_of(division: Division, item: int, height: int) -> Pair:
    """An item's coarse rows. A short comb's last band may have none."""
    top = minimum(item % division.bands * division.rows, height)
    return top, minimum(top + division.rows, height)


@inline
def within(top: int, count: int, height: int) -> Pair:
    """The part of a range of rows that lies on a map."""
    return maximum(top, 0), minimum(top + count, height)


@noinline
def pack(to: Pointer, strides: Pair, planes: Planes, channels: Pair, rows: Pair, repeats: int, line: Pointer) -> None:
    """Copy some rows of some channels, repeating each pixel. `strides` lead to the next channel and the next row."""
    (first, stop), (by_channel, _, by_column), width = channels, planes.strides, planes.width
    if by_column == 1:
        for channel in range(first, stop):
            for row in range(rows[0], rows[1]):
                packed = to + ((channel - first) * strides[0] + (row - rows[0]) * strides[1])
                _fetch(row_at(planes, channel + 2, row), width, 0, 1)
                if repeats == 1:
                    copy_run(packed, row_at(planes, channel, row), width)
                else:
                    interleave(packed, row_at(planes, channel, row), 0, repeats, width * repeats)
        return
    for row in range(rows[0], rows[1]):
        packed, source = to + (row - rows[0]) * strides[1], row_at(planes, first, row)
        _fetch(row_at(planes, first, row + 1), stop - first, by_column, width)
        transposed, stride = (packed, strides[0]) if repeats == 1 else (line, width)
        copy_matrix(transposed, (stride, 1), source, (by_channel, by_column), stop - first, width)
        for channel in range(0 if repeats == 1 else stop - first):
            interleave(packed + channel * strides[0], line + channel * width, 0, repeats, width * repeats)


@inline
def _fetch(first: Pointer, length: int, stride: int, runs: int) -> None:
    """The runs are too short for the processor to foresee."""
    for run in range(runs):
        for i in range(0, length, CACHE_LINE // 4):
            prefetch(first + (run * stride + i))


@noinline
def clear_outside(weights: Pointer, rows: int, width: int, division: Division) -> None:
    """Zero the weights, ``(rows, side^2, span)``, of taps beyond a row's ends. A NaN must not count there."""
    side, span = division.side, division.span
    for column in range(side):
        reach = (column - side // 2) * division.step
        count = minimum(abs(reach), width)
        for row in range(rows * side):
            fill(weights + ((row * side + column) * span + (width - count if reach > 0 else 0)), count, 0)
