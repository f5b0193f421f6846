import torch
from torch import Tensor

from .reference import errors_and_factors


def sigmoid_focal_loss(
    input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
) -> Tensor:
    error, factor = errors_and_factors(input, target, weight, alpha)
    # ONNX has no log1p. The second term restores what rounding the sum lost.
    odds = torch.exp(-error.abs())
    rounded = odds + 1
    logarithm = rounded.log() + (odds - (rounded - 1)) / rounded
    losses = factor * (error.clamp(min=0) + logarithm)
    if gamma != 0:
        losses = losses * torch.exp((error.clamp(max=0) - logarithm) * gamma)
    if reduction == "none":
        return losses.to(input.dtype)
    # A long sum in float32 would lose digits.
    total = losses.sum(1).double().sum()
    rows = torch.ones_like(target).sum().clamp(min=1)
    return (total / rows if reduction == "mean" else total).to(input.dtype)
