from collections.abc import Sequence

import torch
from torch import Tensor

from ..._engines.roi.boxes import images_of
from ..._engines.roi.reference import free_bins
from ..._engines.roi.reference.align import align_band, slope_band
from ..._engines.roi.reference.free_bins import FreeBins, divided, scaled
from ..._runtime.dispatch.schema import Call

_NAME = "deform_roi_pool"


def deform_roi_pool(call: Call) -> None:
    images_of("input")(_NAME, call)
    call.output.copy_(
        free_bins.pool(call.input, moved_bins(call, call.input, call.output_size)[0], call.sampling_ratio)
    )


def deform_roi_pool_backward(call: Call) -> None:
    images_of("map_size")(_NAME, call)
    bins, _ = moved_bins(call, call.output, call.grad_output.shape[2:])
    free_bins.spread(call.output, call.grad_output, bins, call.sampling_ratio, call.accumulate)


def deform_roi_pool_backward_offset(call: Call) -> None:
    images_of("input")(_NAME, call)
    bins, units = moved_bins(call, call.input, call.grad_output.shape[2:])
    for axis, bands in enumerate([(align_band, slope_band), (slope_band, align_band)]):
        slopes = free_bins.pool(call.input, bins, call.sampling_ratio, *bands)
        call.output[:, axis] = (slopes.mul_(call.grad_output).sum(dim=1) * units[:, axis]).where(bins.valid, 0)


def moved_bins(call: Call, feature_map: Tensor, bins: Sequence[int]) -> tuple[FreeBins, Tensor]:
    """The bins, and ``(K, 2, 1, 1)``: how far an offset of 1 moves them across and down."""
    valid, images, corners = free_bins.scaled_rows(feature_map, call.rois, call.spatial_scale)
    start, end = (corners - 0.5)[:, :, None, None].chunk(2, dim=1)
    units = scaled(end - start, corners.new_full((1,), call.gamma, dtype=torch.float32))
    offset = corners.new_zeros((1, 2, *bins)) if call.offset is None else call.offset.to(corners.dtype)
    finite = offset.abs() < torch.inf
    x, y = (start + scaled(offset.where(finite, 0), units)).unbind(1)
    width, height = divided((end - start)[:, 0], bins[1]), divided((end - start)[:, 1], bins[0])
    i, j = (torch.arange(count, dtype=corners.dtype, device=corners.device) for count in bins)
    valid = valid[:, None, None] & finite.all(dim=1)
    return FreeBins(valid, images, y + i[:, None] * height, height, x + j * width, width), units
