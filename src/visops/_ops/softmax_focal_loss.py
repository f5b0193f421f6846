from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._runtime.checks import as_float, check_dtype, check_float, check_range, check_shape, check_tensor
from .._runtime.dispatch.eager import is_plain
from .._runtime.dispatch.precision import is_autocast
from .._runtime.memory import sum_dtype

_NAME = "softmax_focal_loss"


def softmax_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The focal loss of a softmax over the classes.

    With ``p = softmax(input[n])[target[n]]``, a row's loss is ``-alpha (1 - p)^gamma log(p)``. It does not saturate at
    any logit. Under autocast it runs in float32, as PyTorch's losses do.

    Args:
        input: Logits, ``(N, C)``.
        target: ``(N,)`` int64 classes. A row with a negative one is ignored. ``C`` or more raises ``IndexError`` on the
            CPU, and gives NaN on a GPU or in a traced graph.
        gamma: How strongly easy examples are discounted, at least 0.
        alpha: Multiplies the loss.
        weight: ``(C,)``. A row is scaled by its target's weight.
        reduction: ``"none"``, ``"sum"``, or ``"mean"``, which divides the sum by ``N``, ignored rows included.

    Returns:
        ``(N,)`` losses for ``"none"``, and otherwise one number, which is 0 if there are no rows.
    """
    gamma, alpha = check_arguments(input, target, weight, gamma, alpha)
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{_NAME}: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    # An ignored row may hold anything, and a zero gradient times its NaN would not be zero.
    logits = input if _is_readable(target) and target.min() >= 0 else input.where(target[:, None] >= 0, 0)
    log_p = at_targets(logits.to(sum_dtype(input.dtype)).log_softmax(1), target)
    losses = -alpha * miss_of(log_p) ** gamma * log_p * row_factors(log_p, target, weight, input.shape[1])
    if reduction != "none":
        losses = losses.sum() / (torch.ones_like(losses).sum().clamp(min=1) if reduction == "mean" else 1)
    return losses if is_autocast(input) else losses.to(input.dtype)


def check_arguments(
    input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float
) -> tuple[float, float]:
    """Returns `gamma` and `alpha` as floats."""
    check_tensor(_NAME, "input", input)
    check_tensor(_NAME, "target", target)
    rows, classes = check_shape(_NAME, "input", input, "N", "C")
    check_float(_NAME, "input", input)
    check_shape(_NAME, "target", target, rows)
    check_dtype(_NAME, "target", target, torch.int64)
    if classes == 0:
        raise ValueError(f"{_NAME}: input must have at least one class, got shape {tuple(input.shape)}")
    if weight is not None:
        check_tensor(_NAME, "weight", weight)
        check_shape(_NAME, "weight", weight, classes)
        check_float(_NAME, "weight", weight)
    gamma, alpha = as_float(_NAME, "gamma", gamma), as_float(_NAME, "alpha", alpha)
    check_range(_NAME, "gamma", gamma, 0, 3e38)
    check_range(_NAME, "alpha", alpha, -3e38, 3e38)
    if _is_readable(target) and int(target.max()) >= classes:
        row = int((target >= classes).nonzero()[0])
        raise IndexError(f"{_NAME}: a target must be below {classes}, got {target[row]} in row {row}")
    return gamma, alpha


def _is_readable(target: Tensor) -> bool:
    """Whether it has values, and reading them stalls nothing."""
    return is_plain([target]) and target.is_cpu and len(target) > 0


def at_targets(values: Tensor, target: Tensor) -> Tensor:
    return values.gather(1, target.clamp(0, values.shape[1] - 1)[:, None])[:, 0]


def miss_of(log_p: Tensor) -> Tensor:
    """``1 - p``. At 0, a power below 1 would have an infinite slope."""
    return (-log_p.expm1()).clamp(min=1e-30)


def row_factors(like: Tensor, target: Tensor, weight: Tensor | None, classes: int) -> Tensor:
    """Each row's weight: 0 if it is ignored, and NaN if its class does not exist."""
    factors = torch.ones_like(like) if weight is None else weight.to(like.dtype)[target.clamp(0, classes - 1)]
    return factors.where(target >= 0, 0).where(target < classes, torch.nan)


class SoftmaxFocalLoss(nn.Module):
    """`softmax_focal_loss` with stored settings. `weight` is a buffer.

    It takes ``(N, C)`` logits and ``(N,)`` classes.
    """

    weight: Tensor | None

    def __init__(self, gamma: float, alpha: float, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__()
        self.gamma, self.alpha, self.reduction = gamma, alpha, reduction
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return softmax_focal_loss(input, target, self.gamma, self.alpha, self.weight, self.reduction)

    def extra_repr(self) -> str:
        return f"gamma={self.gamma}, alpha={self.alpha}, reduction={self.reduction}"


def examples(features: Tensor) -> Iterator[partial[Any]]:
    logits = features.detach().movedim(1, 3).flatten(0, 2).requires_grad_()
    yield partial(softmax_focal_loss, logits, torch.randint(-1, logits.shape[1], logits.shape[:1]))
