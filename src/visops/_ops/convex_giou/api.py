from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..._engines.polygons.examples import example_polygons
from . import op


def convex_giou(pointsets: Tensor, polygons: Tensor) -> tuple[Tensor, Tensor]:
    """The generalised IoU of each point set's convex hull with the quadrilateral in the same row, and its gradient.

    It is ``I / U - 1 + U / C``, where ``C`` is the area of the hull of all thirteen points. Autograd gives the point
    sets the same gradient. Points inside the hull or in the middle of an edge get 0, and of equal points the first gets
    all. A row without area, or that is not finite, gives NaN and a gradient of 0.

    Args:
        pointsets: ``(N, 18)`` rows of nine ``(x, y)`` points.
        polygons: ``(N, 8)`` rows of four corners, in order around the edge. They may be concave.

    Returns:
        The ``(N,)`` values, and their ``(N, 18)`` derivatives in the points, as constants.
    """
    return op.convex_giou(pointsets, polygons)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    yield partial(convex_giou, example_polygons(100, features.dtype, 9), example_polygons(100, features.dtype))
