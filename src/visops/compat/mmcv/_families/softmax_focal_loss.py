"""Here `input` holds probabilities, and yet `grad_input` is the gradient in the logits."""

import torch
from torch import Tensor

from ...._ops.softmax_focal_loss import at_targets, check_arguments, miss_of, row_factors
from ...._runtime.memory import sum_dtype
from ..._buffers import check_buffer, compute_into, unless_empty

_NAME = "softmax_focal_loss"


def softmax_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    _, log_p, factors = _rows(input, target, weight, gamma, alpha)
    check_buffer(_NAME, "output", output, target.shape, input)
    compute_into(_NAME, output, lambda: -factors * miss_of(log_p) ** gamma * log_p)


def softmax_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, buff: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    probabilities, log_p, factors = _rows(input, target, weight, gamma, alpha)
    check_buffer(_NAME, "buff", buff, target.shape, input)
    check_buffer(_NAME, "grad_input", grad_input, input.shape, input)
    slopes = factors * miss_of(log_p) ** gamma * (gamma * log_p.exp() * log_p / miss_of(log_p) - 1)
    is_target = target[:, None] == torch.arange(input.shape[1], device=input.device)
    compute_into(_NAME, grad_input, lambda: slopes[:, None] * (is_target.to(slopes.dtype) - probabilities))
    compute_into(_NAME, buff, lambda: slopes)


def _rows(input: Tensor, target: Tensor, weight: Tensor, gamma: float, alpha: float) -> tuple[Tensor, Tensor, Tensor]:
    """The probabilities, with ones in ignored rows, the logarithm of each target's, and the rows' factors."""
    weights = unless_empty(_NAME, "weight", weight)
    check_arguments(input, target, weights, gamma, alpha)
    probabilities = input.detach().where(target[:, None] >= 0, 1).to(sum_dtype(input.dtype))
    log_p = at_targets(probabilities, target).clamp(min=torch.finfo(torch.float32).tiny).log()
    return probabilities, log_p, alpha * row_factors(log_p, target, weights, input.shape[1])
