from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..._engines.neighbours.examples import example_cloud
from . import op


def chamfer_distance(xyz1: Tensor, xyz2: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The squared distance from each point of two sets to the nearest of the other, differentiable in both.

    A point that is not finite is nobody's nearest. Its own distance is NaN, and adds nothing to any gradient.

    Args:
        xyz1: ``(B, n, D)``, with up to 1024 coordinates.
        xyz2: ``(B, m, D)``.

    Returns:
        The ``(B, n)`` and ``(B, m)`` squared distances, and then the lowest int32 index that reaches each.
    """
    return op.chamfer_distance(xyz1, xyz2)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    yield partial(chamfer_distance, *(example_cloud(count, features.dtype).requires_grad_() for count in (100, 70)))
