"""Pairs from 64-bit keys that are sorted, so memory follows the sites and not the grid."""

import itertools
from typing import NamedTuple

import torch

from ..._runtime.cpu.language import (
    Pointer,
    Task,
    View,
    at,
    copy_run,
    fill,
    flag,
    inline,
    int32,
    int64,
    kernel,
    scratch,
    sort_by_key,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec
from .checks import check_inside, check_sites
from .geometry import NAME, centring, with_margins

_THREAD_STEPS = 1 << 14


class _Axis(NamedTuple):
    side: int
    out_side: int
    size: int
    stride: int
    padding: int
    dilation: int


def sparse_conv_neighbours(call: Call) -> None:
    """With a margin around the grid, a tap adds the same to every key. Its pairs are then a merge of sorted keys."""
    count, margins = len(call.indices), centring(call.kernel_size, call.dilation)
    sides, offsets = with_margins(call.shape, margins), [0]
    for side, size, step, margin in zip(sides, call.kernel_size, call.dilation, margins, strict=True):
        offsets = [offset * side + tap * step - margin for offset in offsets for tap in range(size)]
    keys, order = workspace(TensorSpec((count,), torch.int64)), workspace(TensorSpec((count,), torch.int64))
    if _sort_sites(1, keys, order, call.indices, [call.batch_size, *call.shape], [1, *sides]).flagged:
        check_sites(call.indices, call.batch_size, call.shape)
    # Opposite taps have the same pairs, exchanged.
    mirrors = all(size % 2 for size in call.kernel_size)
    taps = len(offsets) // 2 + 1 if mirrors else len(offsets)
    _merge(taps, call.pairs, call.pair_count, keys, order, offsets, mirrors, threads=1 + taps * count // _THREAD_STEPS)


def sparse_conv_sites(call: Call) -> None:
    windows = zip(call.shape, call.out_shape, call.kernel_size, call.stride, call.padding, call.dilation, strict=True)
    axes = [_Axis(call.batch_size, call.batch_size, 1, 1, 0, 1), *itertools.starmap(_Axis, windows)]
    outputs = call.sites, call.pairs, call.pair_count, call.count.view(1)
    if _find_sites(1, *outputs, call.indices, axes, call.transposed).flagged:
        check_inside(NAME, call.indices, [call.batch_size, *call.shape])


@kernel
def _sort_sites(
    task: Task, keys: View[int], order: View[int], indices: View[int], limits: Pointer[int], sides: Pointer[int]
) -> None:
    count, axes = indices.shape
    unsorted = scratch(task, int64, count)
    for _ in task:
        falls = 0
        for row in range(count):
            key = 0
            for axis in range(axes):
                key = key * sides[axis] + indices[row, axis]
                if not 0 <= indices[row, axis] < limits[axis]:
                    flag(task)
            unsorted[row], order[row] = key, row
            falls += row > 0 and key < unsorted[row - 1]
        if falls:
            sort_by_key(task, at(order), unsorted, count)
        for i in range(count):
            keys[i] = unsorted[order[i]]
            if i and keys[i] == keys[i - 1]:
                flag(task)


@kernel
def _merge(
    task: Task,
    pairs: View[int],
    counts: View[int],
    sorted_keys: View[int],
    rows: View[int],
    offsets: Pointer[int],
    mirrors: bool,
) -> None:
    (taps, _, count), keys, order = pairs.shape, at(sorted_keys), at(rows)
    for tap in task:
        inputs, outputs, offset = at(pairs, tap, 0), at(pairs, tap, 1), offsets[tap]
        found = i = o = 0
        while i < count and o < count:
            # Without a branch, since whether a neighbour exists cannot be predicted.
            inputs[found], outputs[found], gap = order[i], order[o], keys[i] - keys[o] - offset
            found, i, o = found + (gap == 0), i + (gap <= 0), o + (gap >= 0)
        counts[tap] = found
        _pad(pairs, counts, tap)
        if mirrors and 2 * tap + 1 < taps:
            counts[taps - 1 - tap] = found
            copy_run(at(pairs, taps - 1 - tap, 0), outputs, count)
            copy_run(at(pairs, taps - 1 - tap, 1), inputs, count)


@kernel
def _find_sites(
    task: Task,
    sites: View[int],
    pairs: View[int],
    counts: View[int],
    count: View[int],
    indices: View[int],
    axes: Pointer[_Axis],
    transposed: bool,
) -> None:
    """List the output's key for every pair, and number the keys in sorted order."""
    (most, columns), taps = sites.shape, pairs.shape[0]
    keys, order = scratch(task, int64, most + taps), scratch(task, int64, most)
    tap_of, input_of = scratch(task, int32, most + taps), scratch(task, int32, most)
    for _ in task:
        listed = 0
        for row in range(indices.shape[0]):
            keys[listed], tap_of[listed], reached = 0, 0, 1
            for column in range(columns):
                if not 0 <= indices[row, column] < axes[column].side:
                    flag(task)
                    reached = 0
                reached = _extend(
                    keys + listed, tap_of + listed, reached, indices[row, column], axes[column], transposed
                )
            for pair in range(listed, listed + reached):
                order[pair], input_of[pair] = pair, row
            listed += reached
        sort_by_key(task, order, keys, listed)
        fill(at(counts), taps, 0)
        site, last = -1, -1
        for i in range(listed):
            key, tap = keys[order[i]], tap_of[order[i]]
            site, last, place = site + (key != last), key, counts[tap]
            pairs[tap, 0, place], pairs[tap, 1, place], counts[tap] = input_of[order[i]], site, place + 1
            # The entries before this one are spent.
            order[site] = key
        for row in range(site + 1):
            key = order[row]
            for column in range(columns - 1, -1, -1):
                sites[row, column], key = key % axes[column].out_side, key // axes[column].out_side
        fill(at(sites, site + 1), (most - site - 1) * columns, 0)
        count[0] = site + 1
        for tap in range(taps):
            _pad(pairs, counts, tap)


@inline
def _extend(keys: Pointer[int], taps: Pointer[int], count: int, place: int, axis: _Axis, transposed: bool) -> int:
    """Replace the keys that an input reaches along the axes so far by those with one axis more, and count them."""
    made = first_output = first_tap = 0
    for tap in range(axis.size):
        shift = tap * axis.dilation - axis.padding
        output = place * axis.stride + shift if transposed else (place - shift) // axis.stride
        if 0 <= output < axis.out_side and (transposed or output * axis.stride == place - shift):
            if made == 0:
                first_output, first_tap = output, tap
            else:
                for i in range(count):
                    keys[made + i], taps[made + i] = keys[i] * axis.out_side + output, taps[i] * axis.size + tap
            made += count
    for i in range(count if made else 0):
        keys[i], taps[i] = keys[i] * axis.out_side + first_output, taps[i] * axis.size + first_tap
    return made


@inline
def _pad(pairs: View[int], counts: View[int], tap: int) -> None:
    for half in range(2):
        fill(at(pairs, tap, half, counts[tap]), pairs.shape[2] - counts[tap], -1)
