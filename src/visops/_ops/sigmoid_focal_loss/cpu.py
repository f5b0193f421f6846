"""The focal loss on the CPU, in one pass each way. An item is a tile of whole rows.

A tile's errors (the logits, negated at the targets) and factors are laid out flat in the first-level cache, so vectors
are full however few the classes are. Tiles do not depend on the thread count, and so neither does a sum.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._runtime import memory
from ..._runtime.cpu.language import (
    Lanes,
    Pointer,
    Task,
    Vector,
    View,
    as_view,
    at,
    cast,
    copy_run,
    exp_of_negative,
    fill,
    flag,
    float64,
    fma,
    inline,
    kernel,
    lanes_for,
    load,
    log1p_of_fraction,
    maximum,
    minimum,
    prefetch,
    retyped,
    scratch,
    splat,
    store,
    total,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype
from .targets import check_targets, divisor

_TILE_ELEMENTS = 2048


class _Problem(NamedTuple):
    input: View
    target: View[int]
    weight: View  # Empty if there is none.
    gamma: float
    alpha: float
    tile_rows: int
    largest: float  # An infinite error is lowered to this where it would meet a zero.


def sigmoid_focal_loss(call: Call) -> None:
    input, reduction = call.input, call.reduction
    problem, tiles = _describe(input, call.target, call.weight, call.gamma, call.alpha)
    sums = memory.allocate(TensorSpec((tiles,), torch.float64), input.device)
    if _forward(tiles, call.output.view(-1), sums, problem, reduction == "none", lanes_for(input.dtype)).flagged:
        check_targets(call.target, input.shape[1])
    if reduction != "none":
        # NumPy sums on one thread, in a fixed order.
        with np.errstate(all="ignore"):
            call.output.copy_(torch.as_tensor(sums.numpy().sum() / divisor(input, reduction), device="cpu"))


def sigmoid_focal_loss_backward(call: Call) -> None:
    input = call.input
    problem, tiles = _describe(input, call.target, call.weight, call.gamma, call.alpha)
    scale = 1 / divisor(input, call.reduction)
    grads = call.grad_output.expand(input.shape)
    if _backward(tiles, call.output, grads, problem, scale, lanes_for(input.dtype)).flagged:
        check_targets(call.target, input.shape[1])


def _describe(input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float) -> tuple[_Problem, int]:
    rows, classes = input.shape
    dtype = sum_dtype(input.dtype)
    weight = input.new_empty(0, dtype=dtype) if weight is None else weight.to(dtype)
    tile_rows = max(1, _TILE_ELEMENTS // max(1, classes))
    settings = float(gamma), float(alpha), tile_rows, torch.finfo(dtype).max
    problem = _Problem(as_view(input), as_view(target), as_view(weight), *settings)
    return problem, -(-rows // tile_rows)


@kernel
def _forward(task: Task, output: View, sums: View, problem: _Problem, elementwise: bool, lanes: Lanes) -> None:
    errors, factors = _new_tile(task, problem, lanes), _new_tile(task, problem, lanes)
    for tile in task:
        first, rows = _rows_of(tile, problem)
        start, count = first * problem.input.shape[1], rows * problem.input.shape[1]
        _lay_out(task, errors, factors, problem, first, rows, problem.alpha, 1 - problem.alpha, lanes)
        partial_sums = splat(retyped(lanes, float64), 0)
        for i in range(0, count, lanes.count):
            prefetch(at(problem.input, first + rows) + i)
            _, _, focus, entropy = _terms(load(errors + i, lanes), problem)
            losses = load(factors + i, lanes) * focus * entropy
            if elementwise:
                _store_some(at(output) + start + i, losses, count - i)
            else:
                partial_sums += cast(losses, float64)
        sums[tile] = total(partial_sums)


@kernel
def _backward(task: Task, grad_input: View, grad_output: View, problem: _Problem, scale: float, lanes: Lanes) -> None:
    errors, factors = _new_tile(task, problem, lanes), _new_tile(task, problem, lanes)
    grads = _new_tile(task, problem, lanes)
    for tile in task:
        first, rows = _rows_of(tile, problem)
        count = rows * problem.input.shape[1]
        positive, negative = -problem.alpha * scale, (1 - problem.alpha) * scale
        _lay_out(task, errors, factors, problem, first, rows, positive, negative, lanes)
        _read_rows(grads, grad_output, first, rows, lanes)
        for i in range(0, count, lanes.count):
            prefetch(at(problem.input, first + rows) + i)
            error = minimum(lanes.dtype(problem.largest), load(errors + i, lanes))
            wrong, right, focus, entropy = _terms(error, problem)
            slopes = focus * fma(right * entropy, lanes.dtype(problem.gamma), wrong)
            to = at(grad_input, first) + i
            _store_some(to, slopes * load(factors + i, lanes) * load(grads + i, lanes), count - i)


@inline
def _terms(error: Vector, problem: _Problem) -> tuple[Vector, Vector, Vector, Vector]:
    """The probabilities of the wrong and the right answer, the first to the power gamma, and the cross entropy."""
    odds = exp_of_negative(-abs(error))
    likelier, logarithm = 1 / (odds + 1), log1p_of_fraction(odds)
    wrong, right = where(error > 0, likelier, odds * likelier), where(error > 0, odds * likelier, likelier)
    if problem.gamma == 2:
        focus = wrong * wrong
    else:
        log_wrong = maximum(error.dtype(-problem.largest), minimum(0, error)) - logarithm
        focus = exp_of_negative(log_wrong * error.dtype(problem.gamma))
    return wrong, right, focus, maximum(0, error) + logarithm


@inline
def _new_tile(task: Task, problem: _Problem, lanes: Lanes) -> Pointer:
    return scratch(task, lanes.dtype, problem.tile_rows * problem.input.shape[1] + lanes.count)


@inline
def _rows_of(tile: int, problem: _Problem) -> tuple[int, int]:
    first = tile * problem.tile_rows
    return first, minimum(problem.tile_rows, problem.input.shape[0] - first)


@inline
def _lay_out(
    task: Task,
    errors: Pointer,
    factors: Pointer,
    problem: _Problem,
    first: int,
    rows: int,
    positive: float,
    negative: float,
    lanes: Lanes,
) -> None:
    classes, weighted = problem.input.shape[1], problem.weight.shape[0] > 0
    _read_rows(errors, problem.input, first, rows, lanes)
    fill(factors, rows * classes, negative)
    store(factors + rows * classes, splat(lanes, 0))
    for row in range(rows):
        target = problem.target[first + row]
        if 0 <= target < classes:
            weight, element = 1.0, row * classes + target
            if weighted:
                weight = problem.weight[target]
                fill(factors + row * classes, classes, negative * weight)
            errors[element], factors[element] = -errors[element], positive * weight
        elif target > classes:
            flag(task)


@inline
def _read_rows(tile: Pointer, matrix: View, first: int, rows: int, lanes: Lanes) -> None:
    """Rows end to end, and then a vector of zeros."""
    columns, (row_stride, column_stride) = matrix.shape[1], matrix.strides
    if row_stride == columns and (column_stride == 1 or columns == 1):
        copy_run(tile, at(matrix, first), rows * columns)
    elif row_stride == 0 and (column_stride == 0 or columns == 1):
        fill(tile, rows * columns, matrix[0, 0] if columns else 0)
    else:
        for row in range(rows):
            if column_stride == 1:
                copy_run(tile + row * columns, at(matrix, first + row), columns)
            else:
                for column in range(columns):
                    tile[row * columns + column] = matrix[first + row, column]
    store(tile + rows * columns, splat(lanes, 0))


@inline
def _store_some(to: Pointer, vector: Vector, count: int) -> None:
    if count >= vector.count:
        store(to, vector)
    else:
        store(to, vector, count)
