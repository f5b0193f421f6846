from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois, example_rois
from ..._runtime.checks import as_float, as_int, as_pair
from . import op

_NAME = "bezier_align"


def bezier_align(
    input: Tensor,
    beziers: Boxes,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
) -> Tensor:
    """Straighten the strip between two cubic curves, such as a curved word (Liu et al., ABCNet).

    Bin ``(i, j)`` is centred ``j / Pw`` of the way along the curves, and ``i / Ph`` of the way from the top one to the
    bottom one. Its size is how far the curves run and rise from end to end, over ``Pw`` and ``Ph``. A row with a NaN or
    infinite coordinate gives NaN and adds nothing to the gradient. The curves receive no gradient.

    Args:
        input: The map, ``(N, C, H, W)``.
        beziers: ``(K, 17)`` rows of an image and eight ``(x, y)`` control points, or a list of one ``(k, 16)`` tensor
            per image. The points run clockwise: the top curve from the left, then the bottom one from the right.
        output_size: The bins per strip, ``(Ph, Pw)`` or one number for both.
        spatial_scale: Turns the points' coordinates into map coordinates.
        sampling_ratio: The samples along each side of a bin, at most 1024. With 0, about one for each pixel.
        aligned: Whether pixel centres are at half-integers, as in `roi_align`.

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if `input` is.
    """
    return op.bezier_align(*operands(input, beziers, output_size, spatial_scale, sampling_ratio, aligned))


def operands(
    input: Tensor,
    beziers: Boxes,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
) -> tuple[Any, ...]:
    """The arguments of `bezier_align`, as its operator takes them."""
    bins, scale = as_pair(_NAME, "output_size", output_size), as_float(_NAME, "spatial_scale", spatial_scale)
    ratio = as_int(_NAME, "sampling_ratio", sampling_ratio)
    return input, as_rois(_NAME, input, beziers, op.CURVES), bins, scale, ratio, bool(aligned)


class BezierAlign(nn.Module):
    """`bezier_align` with stored settings. It pools ``(N, C, H, W)`` and ``(K, 17)`` into ``(K, C, Ph, Pw)``."""

    def __init__(
        self, output_size: int | tuple[int, int], spatial_scale: float, sampling_ratio: int, aligned: bool = True
    ) -> None:
        super().__init__()
        self.output_size = as_pair("BezierAlign", "output_size", output_size)
        self.spatial_scale, self.sampling_ratio, self.aligned = float(spatial_scale), int(sampling_ratio), aligned

    def forward(self, input: Tensor, beziers: Boxes) -> Tensor:
        return bezier_align(input, beziers, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def __repr__(self) -> str:
        # The stray brackets are mmcv's.
        settings = f"spatial_scale={self.spatial_scale})sampling_ratio={self.sampling_ratio})aligned={self.aligned}"
        return f"{type(self).__name__}(output_size={self.output_size}, {settings})"


def examples(features: Tensor) -> Iterator[partial[Any]]:
    rois = example_rois(features)
    points = rois[:, [1, 2, 1, 2, 3, 2, 3, 2, 3, 4, 3, 4, 1, 4, 1, 4]] + torch.randn(len(rois), 16)
    yield partial(bezier_align, features, torch.cat([rois[:, :1], points], dim=1), (3, 4))
