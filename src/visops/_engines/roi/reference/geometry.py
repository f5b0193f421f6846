"""Where boxes and their bins lie on a map."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...._runtime.dispatch.onnx import size_from
from ...._runtime.memory import geometry_dtype
from ..boxes import COORDINATE_LIMIT, check_images

# A bin touches no more pixels than its size and these.
BAND_MARGIN = 5


class ScaledBoxes(NamedTuple):
    """Boxes in map coordinates. Those that are not `valid` have zeros here."""

    valid: Tensor
    images: Tensor
    x1: Tensor
    y1: Tensor
    x2: Tensor
    y2: Tensor


class Axis(NamedTuple):
    """Boxes along one axis of a map of `length` pixels."""

    start: Tensor
    extent: Tensor
    bins: int
    length: int
    part: range | None = None  # The bins at hand, if not all.
    longest: float | None = None  # The size of the longest bin, if the host knows it.
    size: Tensor | None = None  # `bin_size`, if it has been worked out.

    def take(self, boxes: Tensor) -> "Axis":
        size = None if self.size is None else self.size[boxes]
        return self._replace(start=self.start[boxes], extent=self.extent[boxes], size=size)

    def bin_size(self) -> Tensor:
        if self.size is not None:
            return self.size
        # Dividing by a Python number multiplies by its reciprocal on a GPU, which rounds differently.
        return (self.extent / self.extent.new_full((1,), self.bins))[:, None]

    def bin_numbers(self) -> Tensor:
        part = self.part or range(self.bins)
        return torch.arange(part.start, part.stop, dtype=self.start.dtype, device=self.start.device)

    def room_for(self, counts: Callable[[], Tensor], bound: Callable[[float], float]) -> int:
        """A size of at least 1 that holds the largest count.

        Reading the counts would make the host wait, so it is the `bound` for the longest bin if that is known. It stays
        symbolic when the ONNX exporter traces the geometry.
        """
        return (
            size_from(counts().max().long().clamp(min=1)) if self.longest is None else max(1, int(bound(self.longest)))
        )

    def band_pixels(self) -> Tensor:
        """``(boxes, bins, width)`` runs of pixels inside the map that hold all those a bin touches."""
        size = self.bin_size()
        width = self.room_for(
            lambda: (size.abs() + BAND_MARGIN).clamp(max=self.length),
            lambda longest: min(longest + BAND_MARGIN, self.length),
        )
        low = self.start[:, None] + self.bin_numbers() * size + size.clamp(max=0)
        first = (low.floor() - 1).clamp(0, self.length - width).long()
        return first[..., None] + torch.arange(width, device=first.device)


class Band(NamedTuple):
    """The weight that each bin gives to each of a run of pixels. Both are ``(boxes, bins, width)``."""

    pixels: Tensor
    weights: Tensor


def scale_boxes(
    op: str, feature_map: Tensor, rois: Tensor, spatial_scale: float, end_offset: float = 0.0
) -> ScaledBoxes:
    """A box is not valid if it has a coordinate that is not finite or, off the CPU, an image out of range."""
    batch = feature_map.shape[0]
    if rois.is_cpu:
        check_images(op, rois, batch)
    rois = rois.to(geometry_dtype(feature_map, rois))
    images = rois[:, 0]
    valid = (rois.abs() < torch.inf).all(dim=1) & (images > -1) & (images < batch)
    images, corners = rois.where(valid[:, None], 0).split([1, 4], dim=1)
    if end_offset:
        corners[:, 2:] += end_offset
    corners = (corners * as_float32(spatial_scale)).clamp(-COORDINATE_LIMIT, COORDINATE_LIMIT)
    return ScaledBoxes(valid, images[:, 0].long(), *corners.unbind(1))


def as_float32(number: float) -> float:
    return float(np.float32(number))


def patch_index(images: Tensor, y_pixels: Tensor, x_pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Indexes an ``(N, H, W, C)`` map to give ``(boxes, Ph, Pw, band height, band width, C)``."""
    return images[:, None, None, None, None], y_pixels[:, :, None, :, None], x_pixels[:, None, :, None, :]


def outer(y: Tensor, x: Tensor) -> Tensor:
    """The product of two ``(boxes, bins, band)`` tensors, laid out as `patch_index` does."""
    return y[:, :, None, :, None] * x[:, None, :, None, :]


def weigh(weights: Tensor, values: Tensor) -> Tensor:
    """The product, but 0 under a zero weight, so that a NaN reaches only the bins that weigh it."""
    return torch.where(weights != 0, weights * values, 0)


def store(output: Tensor, values: Tensor, accumulate: bool) -> None:
    if accumulate:
        output.add_(values)
    else:
        output.copy_(values)
