"""Running maxima on the CPU. An item is a bundle of lines, which lie side by side in the lanes of scratch memory."""

import math

import torch
from torch import Tensor

from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Mask,
    Pair,
    Pointer,
    Task,
    Vector,
    View,
    at,
    copy_matrix,
    fault_in,
    inline,
    kernel,
    lanes_for,
    load,
    minimum,
    splat,
    store,
    where,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import is_channels_last
from .modes import MODES

# Fewer values than this do not repay waking another thread.
_THREAD_WORK = 1 << 15


def corner_pool(call: Call) -> Launch:
    return _launch(call.output, call.input, None, call.mode)


def corner_pool_backward(call: Call) -> Launch:
    return _launch(call.output, call.input, call.grad_output, call.mode)


def _launch(output: Tensor, input: Tensor, grad: Tensor | None, mode: str) -> Launch:
    (dim, backwards), lanes = MODES[mode], lanes_for(input.dtype, 4)
    # The last two dimensions are across the bundle and along its lines.
    by_channel = is_channels_last(input) and input.shape[1] >= lanes.count // 4
    order = (0, 5 - dim, 1, dim) if by_channel else (0, 1, 5 - dim, dim)
    tensors = [None if tensor is None else tensor.permute(order) for tensor in (output, input, grad)]
    items = input.shape[0] * input.shape[order[1]] * -(-input.shape[order[2]] // lanes.count)
    fault_in(output)
    threads = min(torch.get_num_threads(), 1 + input.numel() // _THREAD_WORK)
    return _scan(items, *tensors, backwards, lanes, threads=threads)


@kernel
def _scan(task: Task, output: View, input: View, grad: View | None, backwards: bool, lanes: Lanes) -> None:
    _, planes, lines, length = input.shape
    bundles, size = (lines + lanes.count - 1) // lanes.count, length * lanes.count
    values = zeros(task, lanes.dtype, 2 * size)
    first, step = (size - lanes.count, -lanes.count) if backwards else (0, lanes.count)
    for item in task:
        bundle = item // bundles // planes, item // bundles % planes, item % bundles * lanes.count
        shape = minimum(lanes.count, lines - bundle[2]), length
        _read(values, input, bundle, shape, lanes)
        if grad is None:
            _run_maximum(values + first, step, length, lanes)
        else:
            _read(values + size, grad, bundle, shape, lanes)
            _add_at_winners(values + first, values + (size + first), step, length, lanes)
        place = at(output, bundle[0], bundle[1], bundle[2])
        copy_matrix(place, output.strides[2:], values, (1, lanes.count), shape[0], length)


@inline
def _read(to: Pointer, source: View, bundle: tuple[int, int, int], shape: Pair, lanes: Lanes) -> None:
    copy_matrix(
        to, (1, lanes.count), at(source, bundle[0], bundle[1], bundle[2]), source.strides[2:], shape[0], shape[1]
    )


@inline
def _run_maximum(values: Pointer, step: int, length: int, lanes: Lanes) -> None:
    best = splat(lanes, -math.inf)
    for place in range(length):
        value = load(values + place * step, lanes)
        best = where(_wins(value, best), value, best)
        store(values + place * step, best)


@inline
def _add_at_winners(values: Pointer, grads: Pointer, step: int, length: int, lanes: Lanes) -> None:
    """Replace the values by their gradients. A winner collects those of the outputs from itself to the next winner."""
    _mark_winners(values, step, length, lanes)
    total = splat(lanes, 0)
    for place in range(length - 1, -1, -1):
        total += load(grads + place * step, lanes)
        has_won = load(values + place * step, lanes) != 0
        store(values + place * step, where(has_won, total, 0))
        total = where(has_won, 0, total)


@inline
def _mark_winners(values: Pointer, step: int, length: int, lanes: Lanes) -> None:
    best = splat(lanes, -math.inf)
    for place in range(length):
        value = load(values + place * step, lanes)
        wins = _wins(value, best)
        best = where(wins, value, best)
        store(values + place * step, where(wins, splat(lanes, 1), 0))


@inline
def _wins(value: Vector, best: Vector) -> Mask:
    return (value >= best) | (value != value)
