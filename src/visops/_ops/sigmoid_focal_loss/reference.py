"""With the error ``z``, the logit negated at the target class, a loss is ``factor * sigmoid(z)^gamma * softplus(z)``.

Nothing here forms ``1 - sigmoid``, which rounds to 0 in float32 from a logit of 17.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..._runtime.dispatch.definitions import definition
from ..._runtime.dispatch.onnx import is_exporting
from ..._runtime.memory import sum_dtype
from .targets import divisor

# From here on, the sigmoid is 1 and its slope 0 even in float64.
_SATURATED = 750.0


@definition(
    {"input": 0, "target": 0, "output": 0}, growth=lambda call: 8, averaged=lambda call: call.reduction == "mean"
)
def sigmoid_focal_loss(
    input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
) -> Tensor:
    error, factor = errors_and_factors(input, target, weight, alpha)
    return reduced(factor * _focus(error, gamma) * -_log_sigmoid(-error), reduction)


def curvatures(input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float) -> Tensor:
    """Each element's second derivative in its logit, in differentiable PyTorch."""
    error, factor = errors_and_factors(input, target, weight, alpha)
    # An infinite logit gives its limit this way, not the NaN of zero times infinity.
    error = error.clamp(torch.finfo(error.dtype).min, torch.finfo(error.dtype).max)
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
    if is_exporting():
        # ONNX Runtime adds in order, so a long float32 sum loses digits. The row count must stay a part of the graph.
        rows = losses.sum(1).double()
        return rows.sum() / (torch.ones_like(rows).sum().clamp(min=1) if reduction == "mean" else 1)
    return (losses.sum(dtype=sum_dtype(losses.dtype)) / divisor(losses, reduction)).to(losses.dtype)


def _focus(error: Tensor, gamma: float) -> Tensor:
    return torch.exp(gamma * _log_sigmoid(error.clamp(torch.finfo(error.dtype).min, _SATURATED)))


def _log_sigmoid(x: Tensor) -> Tensor:
    if not is_exporting():
        return logsigmoid(x)
    # ONNX has no log1p. The last term restores what rounding the sum lost.
    odds = torch.exp(-x.abs())
    rounded = odds + 1
    return x.clamp(max=0) - (rounded.log() + (odds - (rounded - 1)) / rounded)
