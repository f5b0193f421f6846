from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from ..._engines.roi.reference import separable
from ..._engines.roi.reference.align import align_axes, align_band
from ..._engines.roi.reference.geometry import ScaledBoxes, scale_boxes
from ..._runtime.dispatch.schema import Call
from .levels import pool_by_size


def multilevel_roi_align(call: Call) -> None:
    call.output.fill_(torch.nan)
    for level, boxes in _by_level(call.features, call.rois, call.levels, call.spatial_scales):
        y, x = align_axes(boxes, call.output_size, level, call.aligned)
        band = partial(align_band, sampling_ratio=call.sampling_ratio)
        separable.pool(call.output, level, boxes, y, x, band, call.sampling_ratio)


def multilevel_roi_align_by_size(call: Call) -> None:
    pool_by_size(multilevel_roi_align, call)


def multilevel_roi_align_backward(call: Call) -> None:
    for level, boxes in _by_level(call.output, call.rois, call.levels, call.spatial_scales):
        y, x = align_axes(boxes, call.grad_output.shape[2:], level, call.aligned)
        band = partial(align_band, sampling_ratio=call.sampling_ratio)
        separable.spread(level, call.grad_output, boxes, y, x, band, call.sampling_ratio)


def _by_level(
    maps: list[Tensor], rois: Tensor, levels: Tensor, spatial_scales: Sequence[float]
) -> Iterator[tuple[Tensor, ScaledBoxes]]:
    for number, (level, scale) in enumerate(zip(maps, spatial_scales, strict=True)):
        boxes = scale_boxes("multilevel_roi_align", level, rois, scale)
        yield level, boxes._replace(valid=boxes.valid & (levels.clamp(0, len(maps) - 1) == number))
