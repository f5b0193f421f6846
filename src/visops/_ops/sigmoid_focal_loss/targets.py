"""What every back end needs to know about the rows."""

from typing import Any

import torch
from torch import Tensor


def check_targets(target: Tensor, classes: int) -> None:
    """On a GPU the check would stall the host, so there the kernels make such a row NaN."""
    if target.is_cpu and len(target) and int(target.max()) > classes:
        row = int((target > classes).nonzero()[0])
        raise IndexError(
            f"sigmoid_focal_loss: a target must be at most {classes}, the background, got {target[row]} in row {row}"
        )


def divisor(input: Tensor, reduction: str) -> Any:
    """The mean is over rows, not elements, and that of no rows is 0. It is symbolic under a compiler."""
    return torch.sym_max(input.shape[0], 1) if reduction == "mean" else 1
