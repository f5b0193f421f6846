from ..._engines.windows.cpu.blending import blend, spread
from ..._engines.windows.cpu.matching import match
from ..._runtime.cpu.language import Launch
from ..._runtime.dispatch.schema import Call
from .op import window_of


def correlation(call: Call) -> Launch:
    return match(call.output, call.input2, call.input1, window_of(call))


def correlation_backward_input1(call: Call) -> Launch:
    return blend(call.output, call.input2, call.grad_output, window_of(call))


def correlation_backward_input2(call: Call) -> Launch:
    return spread(call.output, call.input1, call.grad_output, window_of(call))
