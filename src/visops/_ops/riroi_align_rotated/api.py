import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois
from ..._engines.roi.rotated import ROTATED, example_rotated_rois
from ..._runtime.checks import as_float, as_int, as_pair
from . import op

_NAME = "riroi_align_rotated"


def riroi_align_rotated(
    features: Tensor,
    rois: Boxes,
    out_size: int | tuple[int, int],
    spatial_scale: float,
    num_samples: int = 0,
    num_orientations: int = 8,
    clockwise: bool = False,
) -> Tensor:
    """`roi_align_rotated` without `aligned`, whose orientation channels then turn with the box (Han et al., ReDet).

    Channels form groups of ``O = num_orientations`` neighbours. With ``k + f = angle * O / (2 pi)`` for a whole ``k``,
    channel ``o`` of a group becomes ``1 - f`` times channel ``o - k``, plus ``f`` times channel ``o - k + 1``. That
    takes the row's own angle, whatever `clockwise` is. It jumps wherever ``f`` passes 0, as trained weights expect.

    Args:
        features: The map, ``(N, C, H, W)``.
        rois: ``(K, 6)`` rows of ``(image, cx, cy, w, h, angle)`` in radians, or a list of one ``(k, 5)`` tensor per
            image.
        out_size: The bins per box, ``(Ph, Pw)`` or one number for both.
        spatial_scale: Turns the boxes' coordinates into map coordinates.
        num_samples: The samples along each side of a bin. With 0, about one for each pixel.
        num_orientations: It must divide ``C``.
        clockwise: Whether a positive angle turns a box clockwise in an image.

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if `features` is.
    """
    return op.riroi_align_rotated(
        *operands(features, rois, out_size, spatial_scale, num_samples, num_orientations, clockwise)
    )


def operands(
    features: Tensor,
    rois: Boxes,
    out_size: int | tuple[int, int],
    spatial_scale: float,
    num_samples: int = 0,
    num_orientations: int = 8,
    clockwise: bool = False,
) -> tuple[Any, ...]:
    """The arguments of `riroi_align_rotated`, as its operator takes them."""
    bins, scale = as_pair(_NAME, "out_size", out_size), as_float(_NAME, "spatial_scale", spatial_scale)
    counts = as_int(_NAME, "num_samples", num_samples), as_int(_NAME, "num_orientations", num_orientations)
    return features, as_rois(_NAME, features, rois, ROTATED), bins, scale, *counts, bool(clockwise)


class RiRoIAlignRotated(nn.Module):
    """`riroi_align_rotated` with stored settings. It pools ``(N, C, H, W)`` and ``(K, 6)`` into ``(K, C, Ph, Pw)``."""

    def __init__(
        self,
        out_size: int | tuple[int, int],
        spatial_scale: float,
        num_samples: int = 0,
        num_orientations: int = 8,
        clockwise: bool = False,
    ) -> None:
        super().__init__()
        self.out_size, self.spatial_scale, self.clockwise = out_size, float(spatial_scale), clockwise
        self.num_samples, self.num_orientations = int(num_samples), int(num_orientations)

    def forward(self, features: Tensor, rois: Boxes) -> Tensor:
        settings = self.out_size, self.spatial_scale, self.num_samples, self.num_orientations, self.clockwise
        return riroi_align_rotated(features, rois, *settings)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    orientations = math.gcd(features.shape[1], 8)
    yield partial(riroi_align_rotated, features, example_rotated_rois(features), (3, 4), 1.0, 2, orientations)
