from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import as_float, as_int, check_shape, check_tensor
from . import op

_NAME = "rotated_feature_align"


def rotated_feature_align(
    features: Tensor, best_rbboxes: Tensor, spatial_scale: float = 1 / 8, points: int = 1
) -> Tensor:
    """Add to each pixel the map's values at its box's centre, and perhaps its corners (Yang et al., R3Det).

    A box with a NaN or infinite number makes its pixel NaN, and adds nothing to the gradient. The boxes receive no
    gradient.

    Args:
        features: ``(N, C, H, W)``.
        best_rbboxes: ``(N, H, W, 5)``, or the same rows in another shape. A row is ``(cy, cx, w, h, angle)``, with **y
            first** as trained weights expect, and a clockwise angle in radians.
        spatial_scale: Turns the boxes' coordinates into map coordinates, in which pixel ``k`` lies at ``k``.
        points: 1 for the centre, or 5 for that and the corners.

    Returns:
        ``(N, C, H, W)``, channels-last if `features` is.
    """
    return op.rotated_feature_align(*operands(features, best_rbboxes, spatial_scale, points))


def operands(features: Tensor, best_rbboxes: Tensor, spatial_scale: float, points: int) -> tuple[Any, ...]:
    """The arguments of `rotated_feature_align`, as its operator takes them."""
    check_tensor(_NAME, "features", features)
    check_tensor(_NAME, "best_rbboxes", best_rbboxes)
    batch, _, height, width = check_shape(_NAME, "features", features, "N", "C", "H", "W")
    if best_rbboxes.shape[-1:] != (5,) or best_rbboxes.numel() != 5 * batch * height * width:
        raise ValueError(
            f"{_NAME}: best_rbboxes must have a row of 5 for each of the {batch}x{height}x{width} pixels, got"
            f" {tuple(best_rbboxes.shape)}"
        )
    settings = as_float(_NAME, "spatial_scale", spatial_scale), as_int(_NAME, "points", points)
    return features, best_rbboxes.reshape(batch, height, width, 5), *settings


def examples(features: Tensor) -> Iterator[partial[Any]]:
    batch, _, height, width = features.shape
    boxes = torch.rand(batch, height, width, 5) * torch.tensor([height - 1, width - 1, 9, 9, 7])
    for points in (1, 5):
        yield partial(rotated_feature_align, features, boxes, 1.0, points)
