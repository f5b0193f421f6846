from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois, example_rois
from ..._runtime.checks import as_float, as_pair
from . import op


def prroi_pool(features: Tensor, rois: Boxes, output_size: int | tuple[int, int], spatial_scale: float = 1.0) -> Tensor:
    """Average the bilinearly interpolated map over each bin, exactly (Jiang et al., Precise RoI Pooling).

    The result is differentiable in the features and in the box coordinates. Pixel centres are at integer coordinates,
    and the map is 0 beyond its border. A box with no area, or an inverted one, gives 0. A box with a NaN or infinite
    coordinate gives NaN and adds nothing to any gradient.

    Args:
        features: The map, ``(N, C, H, W)``.
        rois: ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)``, or a list of one ``(k, 4)`` tensor per image.
        output_size: The bins per box, ``(Ph, Pw)`` or one number for both.
        spatial_scale: Turns box coordinates into map coordinates: 1/16 for a map of stride 16.

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if `features` is.
    """
    return op.prroi_pool(
        features,
        as_rois("prroi_pool", features, rois),
        as_pair("prroi_pool", "output_size", output_size),
        as_float("prroi_pool", "spatial_scale", spatial_scale),
    )


class PrRoIPool(nn.Module):
    """`prroi_pool` with stored settings.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``. The
    boxes may also be a list of one ``(k, 4)`` tensor per image.
    """

    def __init__(self, output_size: int | tuple[int, int], spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = as_pair("PrRoIPool", "output_size", output_size)
        self.spatial_scale = float(spatial_scale)

    def forward(self, features: Tensor, rois: Boxes) -> Tensor:
        return prroi_pool(features, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


def examples(features: Tensor) -> Iterator[partial[Any]]:
    yield partial(prroi_pool, features, example_rois(features).requires_grad_(), (3, 4))
