from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from ..._engines.roi import reference as sampling
from ..._engines.roi.reference import ScaledBoxes, align_axes, align_band, scale_boxes


def multilevel_roi_align(
    output: Tensor,
    features: list[Tensor],
    rois: Tensor,
    levels: Tensor,
    output_size: Sequence[int],
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
) -> None:
    output.fill_(torch.nan)
    for level, boxes in _by_level(features, rois, levels, spatial_scales):
        y, x = align_axes(boxes, output_size, level, aligned)
        sampling.pool(output, level, boxes, y, x, partial(align_band, sampling_ratio=sampling_ratio), sampling_ratio)


def multilevel_roi_align_backward(
    grad_features: list[Tensor],
    grad_output: Tensor,
    rois: Tensor,
    levels: Tensor,
    batch: int,
    heights: Sequence[int],
    widths: Sequence[int],
    channels_last: Sequence[bool],
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
) -> None:
    for level, boxes in _by_level(grad_features, rois, levels, spatial_scales):
        y, x = align_axes(boxes, grad_output.shape[2:], level, aligned)
        sampling.spread(
            level, grad_output, boxes, y, x, partial(align_band, sampling_ratio=sampling_ratio), sampling_ratio
        )


def _by_level(
    maps: list[Tensor], rois: Tensor, levels: Tensor, spatial_scales: Sequence[float]
) -> Iterator[tuple[Tensor, ScaledBoxes]]:
    for number, (level, scale) in enumerate(zip(maps, spatial_scales, strict=True)):
        boxes = scale_boxes("multilevel_roi_align", level, rois, scale)
        chosen = levels[boxes.rows].clamp(0, len(maps) - 1) == number
        yield level, ScaledBoxes(*(field[chosen] for field in boxes))
