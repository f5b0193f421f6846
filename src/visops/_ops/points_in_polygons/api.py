from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._engines.polygons.examples import example_polygons
from . import op


def points_in_polygons(points: Tensor, polygons: Tensor) -> Tensor:
    """Whether each point lies strictly inside each quadrilateral, by the even-odd rule.

    A point that is not finite lies in none, and a quadrilateral that is not finite gives NaN.

    Args:
        points: ``(B, 2)`` rows of ``(x, y)``.
        polygons: ``(M, 8)`` rows of four corners. They may be concave, or cross themselves.

    Returns:
        ``(B, M)`` float32 ones and zeros.
    """
    return op.points_in_polygons(points, polygons)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    points = torch.randint(24, (500, 2)).to(features.dtype)
    yield partial(points_in_polygons, points, example_polygons(21, features.dtype).round())
