from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._runtime.dispatch.schema import Call
from .levels import levels_by_size


def multilevel_roi_align(call: Call) -> Tensor:
    features, levels = call.features, call.levels
    output = features[0].new_zeros((call.rois.shape[0], features[0].shape[1], *call.output_size))
    levels = levels.clamp(0, len(features) - 1)
    for number, (level, scale) in enumerate(zip(features, call.spatial_scales, strict=True)):
        rows = (levels == number).nonzero()[:, 0]
        boxes, valid = sampling.scale_boxes(level, call.rois[rows], scale)
        pooled = sampling.average_align(level, boxes, call.output_size, call.sampling_ratio, call.aligned)
        output = output.index_put((rows,), sampling.finish(pooled, valid, level))
    return output


def multilevel_roi_align_by_size(call: Call) -> tuple[Tensor, Tensor]:
    levels = levels_by_size(call)
    return multilevel_roi_align(Call(**vars(call), levels=levels)), levels
