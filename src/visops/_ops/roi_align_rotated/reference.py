from ..._engines.roi.boxes import images_of
from ..._engines.roi.reference import rotated
from ..._runtime.dispatch.schema import Call


def roi_align_rotated(call: Call) -> None:
    images_of("input")("roi_align_rotated", call)
    call.output.copy_(rotated.pool(call))


def roi_align_rotated_backward(call: Call) -> None:
    images_of("map_size")("roi_align_rotated", call)
    rotated.spread(call, call.grad_output)
