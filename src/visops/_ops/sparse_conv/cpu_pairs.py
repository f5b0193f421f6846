"""Pairs from 64-bit keys, hashed and sorted, so memory follows the sites and not the grid."""

import itertools
from typing import NamedTuple

import torch

from ..._engines.segments.cpu_keys import fetch_ahead, new_numbering, number_of
from ..._runtime.cpu.language import (
    Pointer,
    Task,
    View,
    at,
    cast,
    copy_run,
    fill,
    flag,
    float64,
    floor,
    inline,
    int32,
    int64,
    iota,
    kernel,
    load,
    minimum,
    one_register,
    retyped,
    scratch,
    sort_by_key,
    splat,
    store,
    store_where,
    uint64,
    where,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec
from .checks import check_inside, check_sites
from .geometry import NAME, centring, with_margins

_THREAD_STEPS = 1 << 14
_AHEAD = 16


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
    """Each pair first names its output by the order in which that came. Only the distinct keys are then sorted."""
    (most, columns), (taps, _, rows), lanes = sites.shape, pairs.shape, one_register(int32)
    stride, planes = (rows + lanes.count - 1) & -lanes.count, 0
    for column in range(columns):
        planes += axes[column].size
    reached, chosen = scratch(task, int32, planes * stride), scratch(task, int64, columns)
    inputs, keys = scratch(task, int32, stride + lanes.count), scratch(task, int64, most + 1)
    for _ in task:
        if not _reach_along_each_axis(reached, stride, indices, axes, transposed):
            flag(task)
        listed = 0
        for tap in range(taps):
            _choose_planes(chosen, tap, stride, axes, columns)
            found = 0
            for row in range(0, rows, lanes.count):
                signs = splat(lanes, 0)
                for column in range(columns):
                    signs = signs | load(reached + chosen[column] + row, lanes)
                found += store_where(inputs + found, iota(lanes) + int32(row), signs >= 0)
            fill(keys + listed, found, 0)
            for column in range(columns):
                plane, side = reached + chosen[column], axes[column].out_side
                for i in range(found):
                    keys[listed + i] = keys[listed + i] * side + plane[inputs[i]]
            copy_run(at(pairs, tap, 0), inputs, found)
            counts[tap], listed = found, listed + found
            _pad(pairs, counts, tap)
        count[0] = _number_outputs(task, sites, pairs, counts, keys, listed, axes)


@inline
def _reach_along_each_axis(
    planes: Pointer[int], stride: int, indices: View[int], axes: Pointer[_Axis], transposed: bool
) -> bool:
    """Fill a plane for each step of the kernel along each axis with the place that each input reaches, or -1.

    Return whether all inputs lie in the grid. float64 holds all these numbers exactly, and divides in vectors.
    """
    (rows, columns), lanes, all_inside = indices.shape, retyped(one_register(int32), float64), True
    for column in range(columns):
        axis = axes[column]
        for row in range(rows):
            is_inside = 0 <= indices[row, column] < axis.side
            planes[row], all_inside = indices[row, column] if is_inside else -1, all_inside & is_inside
        fill(planes + rows, stride - rows, -1)
        for row in range(0, rows, lanes.count):
            places = load(planes + row, lanes)
            for step in range(axis.size):
                shift = step * axis.dilation - axis.padding
                outputs = places * axis.stride + shift if transposed else (places - shift) / axis.stride
                exists = (places >= 0) & (outputs >= 0) & (outputs < axis.out_side) & (outputs == floor(outputs))
                store(planes + step * stride + row, cast(where(exists, outputs, -1), int32))
        planes += axis.size * stride
    return all_inside


@inline
def _choose_planes(chosen: Pointer[int], tap: int, stride: int, axes: Pointer[_Axis], columns: int) -> None:
    for column in range(columns - 1, -1, -1):
        chosen[column], tap = tap % axes[column].size, tap // axes[column].size
    first = 0
    for column in range(columns):
        chosen[column], first = (first + chosen[column]) * stride, first + axes[column].size


@inline
def _number_outputs(
    task: Task,
    sites: View[int],
    pairs: View[int],
    counts: View[int],
    keys: Pointer[int],
    listed: int,
    axes: Pointer[_Axis],
) -> int:
    (most, columns), numbering, found = sites.shape, new_numbering(task, listed), 0
    for pair in range(listed):
        fetch_ahead(numbering, keys[minimum(pair + _AHEAD, listed - 1)])
        keys[pair] = number_of(numbering, keys[pair], found, False)
        found += keys[pair] == found
    order, rows = scratch(task, int64, found), scratch(task, int32, found)
    for number in range(found):
        order[number] = number
    sort_by_key(task, order, numbering.keys, found)
    for row in range(found):
        rows[order[row]], key = row, uint64(numbering.keys[order[row]])
        for column in range(columns - 1, -1, -1):
            side = uint64(axes[column].out_side)
            sites[row, column], key = key % side, key // side
    fill(at(sites, found), (most - found) * columns, 0)
    for tap in range(pairs.shape[0]):
        for pair in range(counts[tap]):
            at(pairs, tap, 1)[pair] = rows[keys[pair]]
        keys += counts[tap]
    return found


@inline
def _pad(pairs: View[int], counts: View[int], tap: int) -> None:
    for half in range(2):
        fill(at(pairs, tap, half, counts[tap]), pairs.shape[2] - counts[tap], -1)
