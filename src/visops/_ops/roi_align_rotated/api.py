from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois
from ..._engines.roi.rotated import ROTATED, example_rotated_rois
from ..._runtime.checks import as_float, as_int, as_pair
from . import op

_NAME = "roi_align_rotated"


def roi_align_rotated(
    input: Tensor,
    rois: Boxes,
    output_size: int | tuple[int, int],
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    """`roi_align`'s average for rotated boxes. The output's columns run along a box's width.

    A box with a NaN or infinite number gives NaN and adds nothing to the gradient. The boxes receive no gradient.

    Args:
        input: The map, ``(N, C, H, W)``.
        rois: ``(K, 6)`` rows of ``(image, cx, cy, w, h, angle)`` in radians, or a list of one ``(k, 5)`` tensor per
            image.
        output_size: The bins per box, ``(Ph, Pw)`` or one number for both.
        spatial_scale: Turns the boxes' coordinates into map coordinates.
        sampling_ratio: The samples along each side of a bin. With 0, about one for each pixel.
        aligned: Whether pixel centres are at half-integers. Otherwise each side is also at least one pixel.
        clockwise: Whether a positive angle turns a box clockwise in an image. **The default is the opposite of
            `box_iou_rotated`'s.**

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if `input` is.
    """
    return op.roi_align_rotated(*operands(input, rois, output_size, spatial_scale, sampling_ratio, aligned, clockwise))


def operands(
    input: Tensor,
    rois: Boxes,
    output_size: int | tuple[int, int],
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> tuple[Any, ...]:
    """The arguments of `roi_align_rotated`, as its operator takes them."""
    bins, scale = as_pair(_NAME, "output_size", output_size), as_float(_NAME, "spatial_scale", spatial_scale)
    ratio = as_int(_NAME, "sampling_ratio", sampling_ratio)
    return input, as_rois(_NAME, input, rois, ROTATED), bins, scale, ratio, bool(aligned), bool(clockwise)


class RoIAlignRotated(nn.Module):
    """`roi_align_rotated` with stored settings. It pools ``(N, C, H, W)`` and ``(K, 6)`` into ``(K, C, Ph, Pw)``."""

    def __init__(
        self,
        output_size: int | tuple[int, int],
        spatial_scale: float,
        sampling_ratio: int = 0,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = as_pair("RoIAlignRotated", "output_size", output_size)
        self.spatial_scale, self.sampling_ratio = float(spatial_scale), int(sampling_ratio)
        self.aligned, self.clockwise = aligned, clockwise

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        settings = self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned, self.clockwise
        return roi_align_rotated(input, rois, *settings)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned", "clockwise"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for ratio in (0, 2):
        yield partial(roi_align_rotated, features, example_rotated_rois(features), (3, 4), 1.0, ratio)
