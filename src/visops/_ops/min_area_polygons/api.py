from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import op


def min_area_polygons(pointsets: Tensor) -> Tensor:
    """The smallest rectangle around each set of nine points. There is no gradient.

    An upright one comes as ``(xmax, ymin), (xmin, ymin), (xmin, ymax), (xmax, ymax)``, and any other as if that were
    turned clockwise by under a quarter turn. Of equal areas, the first edge of the hull wins, clockwise from the
    highest point. A row that is not finite gives NaN.

    Args:
        pointsets: ``(N, 18)`` rows of nine ``(x, y)`` points.

    Returns:
        ``(N, 8)`` rows of four corners.
    """
    return op.min_area_polygons(pointsets)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    yield partial(min_area_polygons, torch.randint(-20, 20, (100, 18)).to(features.dtype))
