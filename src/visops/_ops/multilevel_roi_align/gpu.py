from ..._engines.roi.gpu import align, separable
from ..._engines.roi.gpu.tiles import BySize
from ..._runtime.dispatch.schema import Call


def multilevel_roi_align(call: Call) -> None:
    weighting = align.average(call.sampling_ratio, call.aligned)
    separable.pool(call.output, call.features, call.spatial_scales, call.rois, weighting, call.levels)


def multilevel_roi_align_by_size(call: Call) -> None:
    weighting, levels = align.average(call.sampling_ratio, call.aligned), BySize(call.levels, call.finest_scale)
    separable.pool(call.output, call.features, call.spatial_scales, call.rois, weighting, levels)


def multilevel_roi_align_backward(call: Call) -> None:
    weighting = align.average(call.sampling_ratio, call.aligned)
    separable.spread(call.output, call.spatial_scales, call.grad_output, call.rois, weighting, call.levels)
