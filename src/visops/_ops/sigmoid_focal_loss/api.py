from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._runtime.checks import as_float, check_tensor
from ..._runtime.dispatch.precision import is_autocast
from . import op


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The focal loss of one sigmoid per class (Lin et al., Focal Loss for Dense Object Detection).

    With ``p = sigmoid(input[n, c])``, an element is ``-alpha (1 - p)^gamma log(p)`` at the row's target class and
    ``-(1 - alpha) p^gamma log(1 - p)`` elsewhere. It stays accurate at any logit. Under autocast it runs in float32,
    as PyTorch's losses do.

    Args:
        input: Logits, ``(N, C)``.
        target: ``(N,)`` int64 classes. ``C`` or any negative number is the background. A larger one raises
            ``IndexError`` on the CPU and makes its row NaN on a GPU.
        gamma: How strongly easy examples are discounted, at least 0.
        alpha: The share of the positive elements.
        weight: ``(C,)``. A whole row is scaled by its target's weight, and a background row by 1.
        reduction: ``"none"``, ``"sum"``, or ``"mean"``, which divides the sum by ``N``.

    Returns:
        ``(N, C)`` losses for ``"none"``, and otherwise one number, which is 0 if there are no rows.
    """
    return op.sigmoid_focal_loss(*operands(input, target, gamma, alpha, weight, reduction))


def operands(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> tuple[Any, ...]:
    """The arguments of `sigmoid_focal_loss`, as its operator takes them."""
    check_tensor("sigmoid_focal_loss", "input", input)
    if input.dtype in (torch.float16, torch.bfloat16) and is_autocast(input):
        input = input.float()
    settings = as_float("sigmoid_focal_loss", "gamma", gamma), as_float("sigmoid_focal_loss", "alpha", alpha)
    return input, target, weight, *settings, reduction


class SigmoidFocalLoss(nn.Module):
    """`sigmoid_focal_loss` with stored settings. `weight` is a buffer.

    It takes ``(N, C)`` logits and ``(N,)`` int64 classes, of which ``C`` is the background. It returns one number, or
    ``(N, C)`` losses for ``reduction="none"``.
    """

    weight: Tensor | None

    def __init__(self, gamma: float, alpha: float, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__()
        self.gamma = gamma
        self.alpha = alpha
        self.register_buffer("weight", weight)
        self.reduction = reduction

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return sigmoid_focal_loss(input, target, self.gamma, self.alpha, self.weight, self.reduction)

    def extra_repr(self) -> str:
        return f"gamma={self.gamma}, alpha={self.alpha}, reduction={self.reduction}"


def examples(features: Tensor) -> Iterator[partial[Any]]:
    logits = features.flatten(1)
    target = torch.randint(logits.shape[1], logits.shape[:1])
    for weight in (None, torch.rand(logits.shape[1], dtype=logits.dtype)):
        for reduction in ("none", "mean"):
            yield partial(sigmoid_focal_loss, logits, target, weight=weight, reduction=reduction)
