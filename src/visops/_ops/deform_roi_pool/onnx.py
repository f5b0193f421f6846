from torch import Tensor

from ..._engines.roi import onnx as sampling
from ..._runtime.dispatch.schema import Call
from .reference import moved_bins


def deform_roi_pool(call: Call) -> Tensor:
    input = call.input
    if call.offset is not None:
        return sampling.average_free_bins(input, moved_bins(call, input, call.output_size)[0], call.sampling_ratio)
    boxes, valid = sampling.scale_boxes(input, call.rois, call.spatial_scale)
    pooled = sampling.average_align(input, boxes, call.output_size, call.sampling_ratio, aligned=True)
    return sampling.finish(pooled, valid, input)
