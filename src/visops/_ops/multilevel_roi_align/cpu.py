from ..._engines.roi.cpu.align import average
from ..._engines.roi.cpu.backward import pool_backward
from ..._engines.roi.cpu.boxes import Level, scene_of
from ..._engines.roi.cpu.forward import pool
from ..._runtime.dispatch.schema import Call
from .levels import pool_by_size

_NAME = "multilevel_roi_align"


def multilevel_roi_align(call: Call) -> None:
    scene = scene_of(list(map(Level, call.features, call.spatial_scales)), call.rois, call.levels)
    pool(_NAME, call.output, scene, average(call.sampling_ratio, call.aligned))


def multilevel_roi_align_by_size(call: Call) -> None:
    pool_by_size(multilevel_roi_align, call)


def multilevel_roi_align_backward(call: Call) -> None:
    scene = scene_of(list(map(Level, call.output, call.spatial_scales)), call.rois, call.levels)
    pool_backward(_NAME, call.grad_output, scene, average(call.sampling_ratio, call.aligned))
