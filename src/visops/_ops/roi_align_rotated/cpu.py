from ..._engines.roi.cpu.rotated import pool_rotated, pool_rotated_backward
from ..._runtime.cpu.language import Launch
from ..._runtime.dispatch.schema import Call


def roi_align_rotated(call: Call) -> Launch:
    return pool_rotated("roi_align_rotated", call)


def roi_align_rotated_backward(call: Call) -> Launch:
    return pool_rotated_backward("roi_align_rotated", call, call.grad_output)
