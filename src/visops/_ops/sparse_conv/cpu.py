"""A table gives each output row's neighbour at each tap, and an item sums a tile of rows, tap after tap.

The input's gradient is the same kernel on the reversed table.
"""

import torch
from torch import Tensor

from ..._engines.segments.cpu import merge_row, reaches
from ..._runtime.cpu.language import (
    BLOCK_ROWS,
    Lanes,
    Task,
    View,
    add_listed_products,
    at,
    copy_matrix,
    copy_run,
    fill,
    flag,
    int32,
    iota,
    kernel,
    lanes_for,
    load,
    matmul,
    minimum,
    one_register,
    pack_panels,
    padded_width,
    panel_lanes,
    scratch,
    splat,
    store,
    store_where,
    where,
    workspace,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, summing_into, widened
from .checks import check_pairs
from .cpu_pairs import sparse_conv_neighbours, sparse_conv_sites

__all__ = [
    "sparse_conv",
    "sparse_conv_backward_weight",
    "sparse_conv_neighbours",
    "sparse_conv_sites",
    "sparse_max_pool",
    "sparse_max_pool_backward",
]

# Enough rows for several blocks to share a tap's weights, and few enough for their sums to stay in the cache.
_TILE = 256
_PAIRS_AT_A_TIME = 128
_THREAD_ENTRIES = 1 << 15


def sparse_conv(call: Call) -> None:
    features, weight, (rows, filters) = widened(call.features), widened(call.weight), call.output.shape
    table = _table(call, len(features), rows, call.inverse)
    taps, channels, _ = weight.shape
    step = lanes_for(weight.dtype).count
    panels = workspace(TensorSpec((taps, channels, -(-filters // step) * step), weight.dtype))
    _pack(taps, panels, weight, threads=1 + weight.numel() // _THREAD_ENTRIES)
    with summing_into(call.output) as output:
        _convolve(-(-rows // _TILE), output, features, panels, table)


def sparse_conv_backward_weight(call: Call) -> None:
    features, grads = widened(call.features), widened(call.grad_output)
    with summing_into(call.output) as output:
        if _correlate(len(output), output, features, grads, call.pairs, call.pair_count, int(call.inverse)).flagged:
            check_pairs(call.pairs, call.pair_count, len(features), len(grads), call.inverse)


def sparse_max_pool(call: Call) -> None:
    features, rows = call.features.contiguous(), len(call.output)
    _pool(
        -(-rows // _TILE),
        call.output,
        features,
        _table(call, len(features), rows, False),
        call.floor,
        lanes_for(features.dtype),
    )


def sparse_max_pool_backward(call: Call) -> None:
    rows, inputs = len(call.output), (tensor.contiguous() for tensor in (call.grad_output, call.pooled, call.features))
    _unpool(
        -(-rows // _TILE),
        call.output,
        *inputs,
        _table(call, len(call.pooled), rows, True),
        lanes_for(call.output.dtype),
    )


def _table(call: Call, inputs: int, outputs: int, inverse: bool) -> Tensor:
    """``(taps, rows)``, with -1 where there is no neighbour, up to whole tiles."""
    table = workspace(TensorSpec((len(call.pairs), -(-outputs // _TILE) * _TILE), torch.int32))
    arguments = table, call.pairs, call.pair_count, inputs, outputs, int(inverse)
    if _tabulate(len(table), *arguments, threads=1 + table.numel() // _THREAD_ENTRIES).flagged:
        check_pairs(call.pairs, call.pair_count, inputs, outputs, inverse)
    return table


@kernel
def _tabulate(
    task: Task, table: View[int], pairs: View[int], counts: View[int], inputs: int, outputs: int, side: int
) -> None:
    for tap in task:
        row = at(table, tap)
        fill(row, table.shape[1], -1)
        if not 0 <= counts[tap] <= pairs.shape[2]:
            flag(task)
            continue
        for pair in range(counts[tap]):
            source, target = pairs[tap, side, pair], pairs[tap, 1 - side, pair]
            if 0 <= source < inputs and 0 <= target < outputs and row[target] < 0:
                row[target] = source
            else:
                flag(task)


@kernel
def _pack(task: Task, panels: View, weight: View) -> None:
    _, channels, filters = weight.shape
    for tap in task:
        pack_panels(at(panels, tap), channels, at(weight, tap), (filters, 1), 0, channels, filters)


@kernel
def _convolve(task: Task, output: View, features: View, panels: View, table: View[int]) -> None:
    (rows, filters), (taps, channels, width), lanes = output.shape, panels.shape, one_register(int32)
    # The last row is spare.
    sums = scratch(task, output.dtype, (_TILE + 1) * width)
    sources = scratch(task, int32, _TILE + BLOCK_ROWS + lanes.count)
    targets = scratch(task, int32, _TILE + BLOCK_ROWS + lanes.count)
    for item in task:
        first = item * _TILE
        fill(sums, (_TILE + 1) * width, 0)
        for tap in range(taps):
            count = 0
            for row in range(0, _TILE, lanes.count):
                neighbours = load(at(table, tap, first + row), lanes)
                store_where(sources + count, neighbours, neighbours >= 0)
                count += store_where(targets + count, iota(lanes) + int32(row), neighbours >= 0)
            for spare in range(count, count + BLOCK_ROWS):
                sources[spare], targets[spare] = 0, _TILE
            add_listed_products(sums, at(features), at(panels, tap), (sources, targets), count, channels, width)
        copy_matrix(at(output, first), (filters, 1), sums, (width, 1), minimum(_TILE, rows - first), filters)


@kernel
def _correlate(
    task: Task, output: View, features: View, grads: View, pairs: View[int], counts: View[int], side: int
) -> None:
    """A tap's gradient is the product of its gathered inputs, transposed, and their outputs' gradients."""
    (_, channels, filters), real = output.shape, output.dtype
    width, wide = padded_width(filters, real), panel_lanes(real)
    left, right = scratch(task, real, _PAIRS_AT_A_TIME * channels), scratch(task, real, _PAIRS_AT_A_TIME * width)
    sums = scratch(task, real, channels * width)
    for tap in task:
        if not 0 <= counts[tap] <= pairs.shape[2]:
            flag(task)
            continue
        fill(sums, channels * width, 0)
        for first in range(0, counts[tap], _PAIRS_AT_A_TIME):
            depth = minimum(_PAIRS_AT_A_TIME, counts[tap] - first)
            for i in range(depth):
                source, target = pairs[tap, side, first + i], pairs[tap, 1 - side, first + i]
                if not (0 <= source < features.shape[0] and 0 <= target < grads.shape[0]):
                    flag(task)
                    continue
                copy_run(left + i * channels, at(features, source), channels)
                for column in range(0, width, wide.count):
                    columns = minimum(wide.count, width - column)
                    values = load(at(grads, target, column), wide, filters - column)
                    store(right + column * depth + i * columns, values, columns)
            matmul(sums, left, (1, channels), right, channels, depth, width, True)
        copy_matrix(at(output, tap), (filters, 1), sums, (width, 1), channels, filters)


@kernel
def _pool(task: Task, output: View, features: View, table: View[int], floor: float, lanes: Lanes) -> None:
    rows, channels = output.shape
    for item in task:
        first, end = item * _TILE, minimum((item + 1) * _TILE, rows)
        fill(at(output, first), (end - first) * channels, floor)
        for tap in range(table.shape[0]):
            for row in range(first, end):
                if table[tap, row] >= 0:
                    merge_row(at(output, row), at(features, table[tap, row]), channels, False, lanes)


@kernel
def _unpool(
    task: Task, output: View, grads: View, pooled: View, features: View, table: View[int], lanes: Lanes
) -> None:
    (rows, channels), targets = output.shape, scratch(task, int32, table.shape[0] + 1)
    for item in task:
        for row in range(item * _TILE, minimum((item + 1) * _TILE, rows)):
            count = 0
            for tap in range(table.shape[0]):
                targets[count] = table[tap, row]
                count += table[tap, row] >= 0
            for c in range(0, channels, lanes.count):
                values, sums = load(at(features, row, c), lanes, channels - c), splat(lanes, 0)
                for i in range(count):
                    wins = reaches(values, load(at(pooled, targets[i], c), lanes, channels - c))
                    sums = sums + where(wins, load(at(grads, targets[i], c), lanes, channels - c), 0)
                store(at(output, row, c), sums, channels - c)
