"""The focal loss on the GPU, in one pass each way. A program sums its own tile, so no atomics are needed."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype
from .targets import check_targets, divisor

_TILE_ELEMENTS = 1024


def sigmoid_focal_loss(call: Call) -> None:
    input = call.input
    gpu.step(check_targets, call.target, input.shape[1])
    tiles, summed = gpu.blocks(input.numel(), _TILE_ELEMENTS), call.reduction != "none"
    results = gpu.workspace(TensorSpec((tiles,), sum_dtype(input.dtype)), input.device) if summed else call.output
    gpu.launch(_forward, (tiles,), input.device, results, summed, *_arguments(call))
    if summed:
        gpu.step(_reduce, call.output, results, divisor(input, call.reduction))


def sigmoid_focal_loss_backward(call: Call) -> None:
    input = call.input
    gpu.step(check_targets, call.target, input.shape[1])
    grid = (gpu.blocks(input.numel(), _TILE_ELEMENTS),)
    grads = gpu.strided(call.grad_output.expand(input.shape)), divisor(input, call.reduction)
    gpu.launch(_backward, grid, input.device, call.output, *grads, *_arguments(call))


def _reduce(output: Tensor, results: Tensor, divisor: int) -> None:
    torch.div(results.sum(), divisor, out=output)


def _arguments(call: Call) -> tuple[object, ...]:
    input, weight = call.input, None if call.weight is None else gpu.contiguous(call.weight)
    settings = len(input), float(call.gamma), float(call.alpha)
    constants = input.shape[1], input.is_contiguous(), call.gamma == 2, _TILE_ELEMENTS
    return gpu.strided(input), gpu.contiguous(call.target), weight, *settings, *constants


@gpu.kernel
def _forward(
    results: tl.tensor,
    SUMMED: tl.constexpr,
    input: tl.tuple,
    target: tl.tensor,
    weight: tl.tensor,
    row_count: tl.int64,
    gamma: tl.float64,
    alpha: tl.float64,
    CLASSES: tl.constexpr,
    CONTIGUOUS: tl.constexpr,
    SQUARED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    elements, rows, columns, inside = _tile(row_count, CLASSES, TILE)
    error, factor, _ = _errors(input, target, weight, alpha, elements, rows, columns, inside, CLASSES, CONTIGUOUS)
    _, _, focus, entropy = _terms(error, gamma, SQUARED)
    losses = factor * focus * entropy
    if SUMMED:
        tl.store(results + tl.program_id(0), tl.sum(tl.where(inside, losses, 0.0)))
    else:
        gpu.store(results + elements, losses, inside)


@gpu.kernel
def _backward(
    grad_input: tl.tensor,
    grad_output: tl.tuple,
    divisor: tl.int64,
    input: tl.tuple,
    target: tl.tensor,
    weight: tl.tensor,
    row_count: tl.int64,
    gamma: tl.float64,
    alpha: tl.float64,
    CLASSES: tl.constexpr,
    CONTIGUOUS: tl.constexpr,
    SQUARED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    elements, rows, columns, inside = _tile(row_count, CLASSES, TILE)
    error, factor, positive = _errors(
        input, target, weight, alpha, elements, rows, columns, inside, CLASSES, CONTIGUOUS
    )
    wrong, right, focus, entropy = _terms(error, gamma, SQUARED)
    # An infinite entropy meets a zero here.
    slopes = focus * (wrong + tl.where(right == 0, 0.0, right * entropy) * tl.full((), gamma, error.dtype))
    grads, row_stride, column_stride = gpu.unpack(grad_output)
    scales = gpu.load(grads + rows * row_stride + columns * column_stride, inside) / divisor
    gpu.store(grad_input + elements, tl.where(positive, -slopes, slopes) * factor * scales, inside)


@triton.jit
def _tile(row_count: tl.tensor, CLASSES: tl.constexpr, TILE: tl.constexpr) -> tl.tuple:
    """Consecutive elements, whatever the number of classes, and their rows and columns."""
    first, lanes = tl.program_id(0).to(tl.int64) * TILE, tl.arange(0, TILE)
    # Dividing in 64 bits is slow, so only the first element does.
    along = (first % CLASSES).to(tl.int32 if CLASSES + TILE < 2**31 else tl.int64) + lanes
    # As a product, the limit tells the compiler that whole vectors lie on one side of it.
    return first + lanes, first // CLASSES + along // CLASSES, along % CLASSES, first + lanes < row_count * CLASSES


@triton.jit
def _errors(
    input: tl.tuple,
    target: tl.tensor,
    weight: tl.tensor,
    alpha: tl.tensor,
    elements: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    inside: tl.tensor,
    CLASSES: tl.constexpr,
    CONTIGUOUS: tl.constexpr,
) -> tl.tuple:
    """The logits negated at the targets, what their losses are multiplied by, and where the targets are."""
    start, row_stride, column_stride = gpu.unpack(input)
    logits = gpu.load(start + (elements if CONTIGUOUS else rows * row_stride + columns * column_stride), inside)
    classes = tl.load(target + rows, inside, -1)
    positive = classes == columns
    factor = tl.where(positive, tl.full((), alpha, logits.dtype), tl.full((), 1 - alpha, logits.dtype))
    if weight is not None:
        foreground = (classes >= 0) & (classes < CLASSES)
        factor *= tl.where(foreground, gpu.load(weight + classes, foreground).to(logits.dtype), 1.0)
    return tl.where(positive, -logits, logits), tl.where(classes > CLASSES, float("nan"), factor), positive


@triton.jit
def _terms(error: tl.tensor, gamma: tl.tensor, SQUARED: tl.constexpr) -> tl.tuple:
    """The probabilities of the wrong and the right answer, the first to the power gamma, and the cross entropy."""
    odds = tl.exp(-tl.abs(error))
    rounded = 1 + odds
    likelier = 1 / rounded
    # Triton has no log1p of its own. The second term restores what rounding the sum lost.
    logarithm = tl.log(rounded) + (odds - (rounded - 1)) * likelier
    wrong, right = tl.where(error > 0, likelier, odds * likelier), tl.where(error > 0, odds * likelier, likelier)
    if SQUARED:
        focus = wrong * wrong
    else:
        power = tl.full((), gamma, error.dtype)
        focus = tl.where(power == 0, 1.0, tl.exp((tl.minimum(error, 0.0) - logarithm) * power))
    return wrong, right, focus, tl.maximum(error, 0.0) + logarithm
