from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

from . import op
from .modes import MODES, check_mode


def corner_pool(input: Tensor, mode: str) -> Tensor:
    """The running maximum of a map towards one of its sides (Law and Deng, CornerNet).

    NaN propagates. An output's gradient goes to its maximum, and among equal ones to the nearest.

    Args:
        input: ``(N, C, H, W)``.
        mode: With ``"top"``, each output is the largest of its pixel and those below it. Likewise ``"bottom"`` looks
            up, ``"left"`` to the right, and ``"right"`` to the left.

    Returns:
        ``(N, C, H, W)``, channels-last if `input` is.
    """
    check_mode(mode)
    return op.corner_pool(input, mode)


class CornerPool(nn.Module):
    """`corner_pool` with a stored `mode`. It keeps the shape ``(N, C, H, W)``."""

    def __init__(self, mode: str) -> None:
        super().__init__()
        check_mode(mode)
        self.mode = mode

    def forward(self, x: Tensor) -> Tensor:
        return corner_pool(x, self.mode)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    return (partial(corner_pool, features, mode) for mode in MODES)
