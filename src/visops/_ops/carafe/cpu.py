from ..._engines.windows.cpu.blending import blend, spread
from ..._engines.windows.cpu.matching import match
from ..._runtime.cpu.language import Launch
from ..._runtime.dispatch.schema import Call
from .op import window_of


def carafe(call: Call) -> Launch:
    return blend(call.output, call.features, call.masks, window_of(call))


def carafe_backward_features(call: Call) -> Launch:
    return spread(call.output, call.grad_output, call.masks, window_of(call))


def carafe_backward_masks(call: Call) -> Launch:
    return match(call.output, call.features, call.grad_output, window_of(call))
