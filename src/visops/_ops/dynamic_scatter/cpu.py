"""The rows are packed into keys and radix-sorted. In a reduction each thread owns a range of the voxels."""

import math

import torch
from torch import Tensor

from ..._engines.segments.cpu import claim, divide_row, merge_row
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pointer,
    Task,
    View,
    at,
    copy_run,
    fill,
    inline,
    int64,
    kernel,
    lanes_for,
    scratch,
    sort_by_key,
    store,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype, summing_into

_THREAD_VALUES = 1 << 16


def dynamic_scatter_voxels(call: Call) -> Launch:
    return _find_distinct(1, call.rows, call.sizes, call.point2voxel, call.count.view(1), call.coors)


def dynamic_scatter(call: Call) -> None:
    with summing_into(call.output) as output:
        _reduce(_parts(call), output, call.feats.contiguous(), *_settings(call))


def dynamic_scatter_backward(call: Call) -> None:
    grads = call.grad_output.to(sum_dtype(call.output.dtype), memory_format=torch.contiguous_format, copy=True)
    _distribute(_parts(call), call.output, grads, call.reduced.contiguous(), call.feats.contiguous(), *_settings(call))


def _parts(call: Call) -> int:
    return min(1 + call.feats.numel() // _THREAD_VALUES, torch.get_num_threads())


def _settings(call: Call) -> tuple[Tensor, Tensor, int, bool, bool, Lanes]:
    modes = call.reduce_type != "max", call.reduce_type == "mean"
    return call.point2voxel, call.sizes, _parts(call), *modes, lanes_for(call.feats.dtype)


@kernel
def _find_distinct(
    task: Task, rows: View[int], sizes: View[int], voxels: View[int], count: View[int], coors: View[int]
) -> None:
    points, columns = coors.shape
    order, keys, spans = scratch(task, int64, points + 1), scratch(task, int64, points), zeros(task, int64, columns)
    for _ in task:
        kept = 0
        for point in range(points):
            signs, voxels[point] = 0, -1
            for column in range(columns):
                signs |= coors[point, column]
            for column in range(columns if signs >= 0 else 0):
                spans[column] |= coors[point, column]
            order[kept] = point
            kept += signs >= 0
        end = columns
        while end:
            end = _pack_last_columns(keys, order, kept, coors, spans, end)
            sort_by_key(task, order, keys, kept)
        fill(at(rows), points * columns, 0)
        fill(at(sizes), points, 0)
        voxel = -1
        for i in range(kept):
            point, differences = order[i], int64(i == 0)
            for column in range(columns if i else 0):
                differences |= coors[point, column] ^ rows[voxel, column]
            voxel += differences != 0
            for column in range(columns):
                rows[voxel, column] = coors[point, column]
            voxels[point] = voxel
            sizes[voxel] += 1
        count[0] = voxel + 1


@inline
def _pack_last_columns(
    keys: Pointer[int], order: Pointer[int], count: int, coors: View[int], spans: Pointer[int], end: int
) -> int:
    """Make keys of as many columns before `end` as fit, and return the first of those."""
    used = 0
    while end:
        bits = 0
        while spans[end - 1] >> bits:
            bits += 1
        if used + bits > 63:
            break
        for i in range(count):
            keys[order[i]] = int64(coors[order[i], end - 1]) << used | (keys[order[i]] if used else 0)
        end, used = end - 1, used + bits
    return end


@kernel
def _reduce(
    task: Task,
    output: View,
    feats: View,
    voxels: View[int],
    sizes: View[int],
    parts: int,
    adds: bool,
    averages: bool,
    lanes: Lanes,
) -> None:
    count, channels = output.shape
    for part in task:
        first, end = count * part // parts, count * (part + 1) // parts
        fill(at(output, first), (end - first) * channels, 0 if adds else -math.inf)
        for point in range(feats.shape[0]):
            if first <= voxels[point] < end:
                merge_row(at(output, voxels[point]), at(feats, point), channels, adds, lanes)
        for voxel in range(first, end if averages else first):
            divide_row(at(output, voxel), channels, sizes[voxel], lanes)


@kernel
def _distribute(
    task: Task,
    output: View,
    grads: View,
    reduced: View,
    feats: View,
    voxels: View[int],
    sizes: View[int],
    parts: int,
    adds: bool,
    averages: bool,
    lanes: Lanes,
) -> None:
    """It uses up `grads`."""
    count, channels = grads.shape
    for part in task:
        first, end = count * part // parts, count * (part + 1) // parts
        for voxel in range(first, end if averages else first):
            divide_row(at(grads, voxel), channels, sizes[voxel], lanes)
        for point in range(feats.shape[0]):
            voxel = voxels[point]
            if not first <= voxel < end:
                if part == 0 and not 0 <= voxel < count:
                    fill(at(output, point), channels, 0)
            elif adds:
                copy_run(at(output, point), at(grads, voxel), channels)
            else:
                for c in range(0, channels, lanes.count):
                    won = claim(at(grads, voxel, c), at(feats, point, c), at(reduced, voxel, c), channels - c, lanes)
                    store(at(output, point, c), won, channels - c)
