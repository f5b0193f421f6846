from ..._engines.roi.gpu import rotated
from ..._runtime.dispatch.schema import Call


def roi_align_rotated(call: Call) -> None:
    rotated.pool(call, call.output)


def roi_align_rotated_backward(call: Call) -> None:
    rotated.spread(call, call.grad_output)
