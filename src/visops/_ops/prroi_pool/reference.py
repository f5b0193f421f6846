"""Precise RoI Pooling in plain PyTorch.

A pixel's weight is the mean of its tent function over the bin. It is found from the shares of the bin that lie under
the tent's rising and falling sides. The usual difference of two integrals cancels to noise for a tiny box.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._engines.roi.reference import separable
from ..._engines.roi.reference.geometry import Axis, Band, ScaledBoxes, as_float32, outer, scale_boxes, weigh
from ..._engines.roi.reference.tiles import tiles
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype


class _Tents(NamedTuple):
    """Each pixel's weight in each bin, and the weight's derivatives in the box's two ends."""

    pixels: Tensor
    weights: Tensor
    by_start: Tensor
    by_end: Tensor


def prroi_pool(call: Call) -> None:
    features = call.features
    boxes = scale_boxes("prroi_pool", features, call.rois, call.spatial_scale)
    call.output.fill_(torch.nan)
    separable.pool(call.output, features, boxes, *box_axes(boxes, call.output_size, features), band)


def prroi_pool_backward(call: Call) -> None:
    grad_features = call.output
    boxes = scale_boxes("prroi_pool", grad_features, call.rois, call.spatial_scale)
    y, x = box_axes(boxes, call.grad_output.shape[2:], grad_features)
    separable.spread(grad_features, call.grad_output, boxes, y, x, band, accumulate=call.accumulate)


def prroi_pool_backward_rois(call: Call) -> None:
    features = call.features
    boxes = scale_boxes("prroi_pool", features, call.rois, call.spatial_scale)
    y, x = box_axes(boxes, call.grad_output.shape[2:], features)
    total = boxes.x1.new_zeros(call.rois.shape)
    for tile in tiles(boxes, y, x, features.shape[1]):
        if not tile.on_map:
            continue
        rows, columns = _tents(tile.y), _tents(tile.x)
        patches = tile.patches(features, rows.pixels, columns.pixels)
        grad = call.grad_output[tile.place].permute(0, 2, 3, 1).to(sum_dtype(features.dtype))
        by_weight = (patches * grad[:, :, :, None, None]).sum(dim=5)
        slopes = (
            outer(rows.weights, columns.by_start),
            outer(rows.by_start, columns.weights),
            outer(rows.weights, columns.by_end),
            outer(rows.by_end, columns.weights),
        )
        total[tile.rows, 1:] += torch.stack([weigh(slope, by_weight).flatten(1).sum(dim=1) for slope in slopes], dim=1)
    call.output.copy_(total * as_float32(call.spatial_scale))


def box_axes(boxes: ScaledBoxes, bins: Sequence[int], feature_map: Tensor) -> tuple[Axis, Axis]:
    return (
        Axis(boxes.y1, (boxes.y2 - boxes.y1).clamp(min=0), bins[0], feature_map.shape[2]),
        Axis(boxes.x1, (boxes.x2 - boxes.x1).clamp(min=0), bins[1], feature_map.shape[3]),
    )


def band(axis: Axis) -> Band:
    tents = _tents(axis)
    return Band(tents.pixels, tents.weights)


def _tents(axis: Axis) -> _Tents:
    pixels, size, number = axis.band_pixels(), axis.bin_size()[..., None], axis.bin_numbers()[:, None]
    start = axis.start[:, None, None]
    # Where the tent's foot, peak and other foot lie, as shares of the bin.
    left, peak, right = (
        (((pixels + side) - start) / size - number).clamp(0, 1).where(size > 0, 0) for side in (-1, 0, 1)
    )
    rising, falling = peak - left, right - peak
    # The middles of the two parts, in bins from the box's start.
    rising_middle, falling_middle = number + (left + peak) / 2, number + (peak + right) / 2
    weights = rising * ((start - (pixels - 1)) + rising_middle * size).clamp(0, 1)
    weights += falling * (((pixels + 1) - start) - falling_middle * size).clamp(0, 1)
    by_end = (rising * rising_middle - falling * falling_middle) / axis.bins
    # Without a weight, a slope is only rounding, which would let in a NaN that the bin does not read.
    return _Tents(pixels, weights, *(slope.where(weights != 0, 0) for slope in (rising - falling - by_end, by_end)))
