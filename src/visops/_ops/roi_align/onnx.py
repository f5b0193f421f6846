from collections.abc import Sequence

import torch
from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._engines.roi.reference import Axis, Band, ScaledBoxes, align_axes, align_samples, neighbours


def roi_align(
    input: Tensor, rois: Tensor, output_size: Sequence[int], spatial_scale: float, sampling_ratio: int, aligned: bool
) -> Tensor:
    boxes, valid = sampling.scale_boxes(input, rois, spatial_scale)
    return sampling.finish(sampling.average_align(input, boxes, output_size, sampling_ratio, aligned), valid, input)


def roi_align_max(
    input: Tensor, rois: Tensor, output_size: Sequence[int], spatial_scale: float, sampling_ratio: int, aligned: bool
) -> tuple[Tensor, None, None]:
    """The RoiAlign node's max mode is another function: the largest weighted corner, not the largest sample."""

    def pool(feature_map: Tensor, box: ScaledBoxes) -> Tensor:
        axes = align_axes(box, output_size, feature_map, aligned)
        (y, rows), (x, columns) = (_samples_on_map(axis, sampling_ratio) for axis in axes)
        return sampling.largest(sampling.weighted_sums(feature_map, box.images, y, x), rows, columns)

    boxes, valid = sampling.scale_boxes(input, rois, spatial_scale)
    return sampling.finish(sampling.each_box(pool, input, boxes), valid, input), None, None


def _samples_on_map(axis: Axis, sampling_ratio: int) -> tuple[Band, Tensor]:
    """How to interpolate the samples that lie on the map, and for each bin its samples' places among them."""
    samples = align_samples(axis, sampling_ratio)
    below, above, fraction, inside = neighbours(samples.positions.flatten(), axis.length)
    exists = samples.exists[0]
    needed = inside & exists.flatten()
    # The first sample is kept whatever it is, so that no tensor is empty.
    kept = needed | (torch.ones_like(below).cumsum(0) == 1)
    places = (kept.long().cumsum(0) - 1).where(needed, sampling.NOTHING).view_as(exists)
    index = kept.nonzero()[:, 0]
    pixels, weights = torch.stack([below, above], dim=1), torch.stack([1 - fraction, fraction], dim=1)
    return Band(pixels[index][None], weights[index][None]), places.where(exists, places[:, 0, None])
