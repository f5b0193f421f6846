import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois, example_rois
from ..._runtime.checks import as_float, as_pair
from . import op


def roi_pool(
    input: Tensor, rois: Boxes, output_size: int | tuple[int, int], spatial_scale: float = 1.0, *, bins: str = "mmcv"
) -> Tensor:
    """Take the maximum over each bin of whole pixels in each box (Girshick, Fast R-CNN).

    An empty bin gives 0, and a NaN in a bin gives NaN. The gradient goes to the first largest pixel in row-major
    order. A box with a NaN or infinite coordinate gives NaN and adds nothing to the gradient.

    Args:
        input: The map, ``(N, C, H, W)``.
        rois: ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)``, or a list of one ``(k, 4)`` tensor per image. The pixel
            at ``(x2, y2)`` is inside the box.
        output_size: The bins per box, ``(Ph, Pw)`` or one number for both.
        spatial_scale: Turns box coordinates into map coordinates: 1/16 for a map of stride 16.
        bins: ``"mmcv"`` divides the scaled box as it is. ``"caffe"`` first rounds its corners to map pixels, as
            torchvision does. Weights trained with one rule expect that rule.

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if `input` is.
    """
    if bins not in ("mmcv", "caffe"):
        raise ValueError(f"roi_pool: bins must be 'mmcv' or 'caffe', got {bins!r}")
    arguments = (
        input,
        as_rois("roi_pool", input, rois),
        as_pair("roi_pool", "output_size", output_size),
        as_float("roi_pool", "spatial_scale", spatial_scale),
        bins == "caffe",
    )
    # torch.jit.trace checks itself without gradients, and must see the same graph.
    if (torch.is_grad_enabled() and getattr(input, "requires_grad", False)) or torch.jit.is_tracing():
        return op.roi_pool(*arguments)[0]
    return op.roi_pool_values(*arguments)


class RoIPool(nn.Module):
    """`roi_pool` with stored settings.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)`` into ``(K, C, Ph, Pw)``. The
    boxes may also be a list of one ``(k, 4)`` tensor per image.
    """

    def __init__(self, output_size: int | tuple[int, int], spatial_scale: float = 1.0, *, bins: str = "mmcv") -> None:
        super().__init__()
        self.output_size = as_pair("RoIPool", "output_size", output_size)
        self.spatial_scale = float(spatial_scale)
        self.bins = bins

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale, bins=self.bins)

    def extra_repr(self) -> str:
        bins = "" if self.bins == "mmcv" else f", bins={self.bins}"
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}{bins}"


def examples(features: Tensor) -> Iterator[partial[Any]]:
    for maps, bins in itertools.product((features, features.detach()), ("mmcv", "caffe")):
        yield partial(roi_pool, maps, example_rois(features), (3, 4), bins=bins)
