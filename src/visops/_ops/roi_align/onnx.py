import torch
from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._engines.roi.reference.align import align_axes, align_samples, neighbours
from ..._engines.roi.reference.geometry import Axis, Band, ScaledBoxes
from ..._runtime.dispatch.schema import Call


def roi_align(call: Call) -> Tensor:
    input = call.input
    boxes, valid = sampling.scale_boxes(input, call.rois, call.spatial_scale)
    pooled = sampling.average_align(input, boxes, call.output_size, call.sampling_ratio, call.aligned)
    return sampling.finish(pooled, valid, input)


def roi_align_max(call: Call) -> tuple[Tensor, None, None]:
    """The RoiAlign node's max mode is another function: the largest weighted corner, not the largest sample."""
    input = call.input

    def pool(feature_map: Tensor, box: ScaledBoxes) -> Tensor:
        axes = align_axes(box, call.output_size, feature_map, call.aligned)
        (y, rows), (x, columns) = (_samples_on_map(axis, call.sampling_ratio) for axis in axes)
        return sampling.largest(sampling.weighted_sums(feature_map, box.images, y, x), rows, columns)

    boxes, valid = sampling.scale_boxes(input, call.rois, call.spatial_scale)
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
    # Indexing would add a check of the size, which PyTorch 2.10 cannot translate.
    firsts = places.gather(1, torch.zeros_like(places))
    return Band(pixels[index][None], weights[index][None]), places.where(exists, firsts)
