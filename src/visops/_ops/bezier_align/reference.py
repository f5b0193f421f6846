from collections.abc import Sequence

import torch
from torch import Tensor

from ..._engines.roi.boxes import images_of
from ..._engines.roi.reference import free_bins
from ..._engines.roi.reference.free_bins import FreeBins, divided
from ..._runtime.dispatch.schema import Call
from .op import LEAST_SIZE


def bezier_align(call: Call) -> None:
    images_of("input")("bezier_align", call)
    call.output.copy_(free_bins.pool(call.input, curved_bins(call, call.input, call.output_size), call.sampling_ratio))


def bezier_align_backward(call: Call) -> None:
    images_of("map_size")("bezier_align", call)
    bins = curved_bins(call, call.output, call.grad_output.shape[2:])
    free_bins.spread(call.output, call.grad_output, bins, call.sampling_ratio, call.accumulate)


def curved_bins(call: Call, feature_map: Tensor, bins: Sequence[int]) -> FreeBins:
    valid, images, points = free_bins.scaled_rows(feature_map, call.rois, call.spatial_scale)
    v, t = (divided(torch.arange(count, dtype=points.dtype, device=points.device), count) for count in bins)

    def along(down: int) -> tuple[Tensor, Tensor]:
        p = points[:, down::2, None, None].unbind(1)
        top, bottom = _curve(p[0], p[1], p[2], p[3], t), _curve(p[7], p[6], p[5], p[4], t)
        centre = top + v[:, None] * (bottom - top) - (0.5 if call.aligned else 0)
        extent = torch.maximum((p[0] - p[3]).abs(), (p[7] - p[4]).abs()).clamp(min=0 if call.aligned else 1)
        size = divided(extent, bins[1 - down]).clamp(min=LEAST_SIZE)
        return centre - size * 0.5, size

    return FreeBins(valid[:, None, None].expand(-1, *bins), images, *along(1), *along(0))


def _curve(a: Tensor, b: Tensor, c: Tensor, d: Tensor, t: Tensor) -> Tensor:
    """By repeated interpolation, which keeps a level curve exactly level."""
    a, b, c = a + t * (b - a), b + t * (c - b), c + t * (d - c)
    a, b = a + t * (b - a), b + t * (c - b)
    return a + t * (b - a)
