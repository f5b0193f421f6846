from ..._engines.windows.gpu import blend, match, spread
from ..._runtime.dispatch.schema import Call
from .op import window_of


def correlation(call: Call) -> None:
    match(call.output, call.input2, call.input1, window_of(call))


def correlation_backward_input1(call: Call) -> None:
    blend(call.output, call.input2, call.grad_output, window_of(call))


def correlation_backward_input2(call: Call) -> None:
    spread(call.output, call.input1, call.grad_output, window_of(call))
