from ..._engines.windows.gpu import blend, match, spread
from ..._runtime.dispatch.schema import Call
from .op import window_of


def carafe(call: Call) -> None:
    blend(call.output, call.features, call.masks, window_of(call))


def carafe_backward_features(call: Call) -> None:
    spread(call.output, call.grad_output, call.masks, window_of(call))


def carafe_backward_masks(call: Call) -> None:
    match(call.output, call.features, call.grad_output, window_of(call))
