from ..._engines.roi.cpu.align import average_rule
from ..._engines.roi.cpu.boxes import Level
from ..._engines.roi.cpu.pooling import pool, weighted_sum
from ..._engines.roi.cpu.spreading import spread
from ..._runtime.dispatch.schema import Call

_NAME = "multilevel_roi_align"


def multilevel_roi_align(call: Call) -> None:
    pyramid = list(map(Level, call.features, call.spatial_scales))
    rule = average_rule(call.sampling_ratio, call.aligned)
    pool(_NAME, [call.output], pyramid, call.rois, rule, weighted_sum, call.levels)


def multilevel_roi_align_backward(call: Call) -> None:
    pyramid = list(map(Level, call.output, call.spatial_scales))
    rule = average_rule(call.sampling_ratio, call.aligned)
    spread(_NAME, pyramid, call.grad_output, call.rois, rule, choices=call.levels)
