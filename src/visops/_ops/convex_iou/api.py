from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from ..._engines.polygons.examples import example_polygons
from . import op


def convex_iou(pointsets: Tensor, polygons: Tensor) -> Tensor:
    """The intersection over union of each point set's convex hull with each quadrilateral.

    Disjoint shapes give exactly 0. Two without area, or one that is not finite, give NaN. There is no gradient.

    Args:
        pointsets: ``(N, 18)`` rows of nine ``(x, y)`` points.
        polygons: ``(K, 8)`` rows of four corners, in order around the edge. They may be concave.

    Returns:
        ``(N, K)``, in the dtype of `pointsets`.
    """
    return op.convex_iou(pointsets, polygons)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    yield partial(convex_iou, example_polygons(200, features.dtype, 9), example_polygons(7, features.dtype))
