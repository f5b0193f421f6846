"""With the error ``z``, the logit negated at the target class, a loss is ``factor * sigmoid(z)^gamma * softplus(z)``.

Nothing here forms ``1 - sigmoid``, which rounds to 0 in float32 from a logit of 17.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..._runtime.memory import sum_dtype
from .targets import check_targets, divisor


def sigmoid_focal_loss(
    output: Tensor, input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
) -> None:
    check_targets(target, input.shape[1])
    error, factor = errors_and_factors(input, target, weight, alpha)
    output.copy_(reduced(factor * _focus(_finite(error), gamma) * -logsigmoid(-error), reduction))


def sigmoid_focal_loss_backward(
    grad_input: Tensor,
    grad_output: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    gamma: float,
    alpha: float,
    reduction: str,
) -> None:
    check_targets(target, input.shape[1])
    error, factor = errors_and_factors(input, target, weight, alpha)
    error = _finite(error)
    slopes = factor * _focus(error, gamma) * (error.sigmoid() - gamma * (-error).sigmoid() * logsigmoid(-error))
    grad_input.copy_(slopes.where(~positives(input, target), -slopes) * grad_output / divisor(input, reduction))


def curvatures(input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float) -> Tensor:
    """Each element's second derivative in its logit, in differentiable PyTorch."""
    error, factor = errors_and_factors(input, target, weight, alpha)
    error = _finite(error)
    wrong, right, entropy = error.sigmoid(), (-error).sigmoid(), -logsigmoid(-error)
    bend = gamma * (right * entropy) * (gamma * right - wrong) + (2 * gamma + 1) * right * wrong
    return factor * _focus(error, gamma) * bend


def positives(input: Tensor, target: Tensor) -> Tensor:
    return target[:, None] == torch.arange(input.shape[1], device=input.device)


def errors_and_factors(input: Tensor, target: Tensor, weight: Tensor | None, alpha: float) -> tuple[Tensor, Tensor]:
    logits, positive, classes = input.to(sum_dtype(input.dtype)), positives(input, target), input.shape[1]
    weights = logits.new_ones(classes) if weight is None else weight.to(logits.dtype)
    weights = torch.cat([weights, logits.new_ones(1), logits.new_full((1,), torch.nan)])
    per_row = weights[target.where(target >= 0, classes).clamp(max=classes + 1), None]
    return torch.where(positive, -logits, logits), torch.where(positive, alpha * per_row, (1 - alpha) * per_row)


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    return (losses.sum(dtype=sum_dtype(losses.dtype)) / divisor(losses, reduction)).to(losses.dtype)


def _focus(error: Tensor, gamma: float) -> Tensor:
    return torch.exp(gamma * logsigmoid(error))


def _finite(error: Tensor) -> Tensor:
    """An infinite logit gives its limit this way, not the NaN of zero times infinity."""
    largest = torch.finfo(error.dtype).max
    return error.clamp(-largest, largest)
