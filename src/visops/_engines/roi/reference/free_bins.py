"""RoIAlign's average over bins that each lie where they like. Each is pooled as a box with one bin."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.memory import geometry_dtype, sum_dtype
from ..boxes import COORDINATE_LIMIT
from . import separable
from .align import align_band
from .geometry import Axis, Band, ScaledBoxes


class FreeBins(NamedTuple):
    """All but `images` broadcast to ``(K, Ph, Pw)``. They are finite, even where a bin is not `valid`."""

    valid: Tensor
    images: Tensor
    top: Tensor
    height: Tensor
    left: Tensor
    width: Tensor


def scaled_rows(feature_map: Tensor, rois: Tensor, spatial_scale: float) -> tuple[Tensor, Tensor, Tensor]:
    """Which rows can be pooled, their images, and their coordinates on the map. The others have zeros."""
    rois = rois.to(geometry_dtype(feature_map, rois))
    valid = (rois.abs() < torch.inf).all(dim=1) & (rois[:, 0] > -1) & (rois[:, 0] < feature_map.shape[0])
    rois = rois.where(valid[:, None], 0)
    return valid, rois[:, 0].long(), scaled(rois[:, 1:], rois.new_full((1,), spatial_scale, dtype=torch.float32))


def scaled(values: Tensor, factor: Tensor) -> Tensor:
    return (values * factor).clamp(-COORDINATE_LIMIT, COORDINATE_LIMIT)


def divided(values: Tensor, count: int) -> Tensor:
    # Dividing by a Python number multiplies by its reciprocal on a GPU, which rounds differently.
    return values / values.new_full((1,), count)


def pool(features: Tensor, bins: FreeBins, sampling_ratio: int, *bands: Callable[..., Band]) -> Tensor:
    """``(K, C, Ph, Pw)``, with NaN where a bin is not valid. `bands` replace the weights down and across."""
    down, across = (partial(band, sampling_ratio=sampling_ratio) for band in bands or (align_band, align_band))
    shape = bins.valid.numel(), features.shape[1], 1, 1
    pooled = features.new_full(shape, torch.nan, dtype=sum_dtype(features.dtype))
    separable.pool(pooled, features, *_as_boxes(bins, features), down, sampling_ratio, across)
    return pooled.view(*bins.valid.shape, features.shape[1]).permute(0, 3, 1, 2)


def spread(grad_map: Tensor, grad_output: Tensor, bins: FreeBins, sampling_ratio: int, accumulate: bool) -> None:
    """The transpose of `pool`."""
    grads, band = grad_output.permute(0, 2, 3, 1).flatten(0, 2), partial(align_band, sampling_ratio=sampling_ratio)
    separable.spread(grad_map, grads[..., None, None], *_as_boxes(bins, grad_map), band, sampling_ratio, accumulate)


def _as_boxes(bins: FreeBins, feature_map: Tensor) -> tuple[ScaledBoxes, Axis, Axis]:
    parts = bins._replace(images=bins.images[:, None, None])
    valid, images, top, height, left, width = (part.expand_as(bins.valid).flatten() for part in parts)
    boxes = ScaledBoxes(valid, images, left, top, left + width, top + height)
    return boxes, Axis(top, height, 1, feature_map.shape[2]), Axis(left, width, 1, feature_map.shape[3])
