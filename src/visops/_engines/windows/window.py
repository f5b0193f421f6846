"""A window's settings, and the derivative rules of the three passes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from ..._runtime.dispatch.operator import Operator
from ..._runtime.dispatch.schema import Call


class Window(NamedTuple):
    side: int
    groups: int = 1
    scale: int = 1
    # The distance between taps, down and across. It is 1 unless the scale is.
    dilation: tuple[int, int] = (1, 1)


def declare_gradients(**passes: Operator) -> None:
    """Make three operators each other's gradients. Each goes by the name that the other two have for its output.

    An operator takes the other two tensors, and then the settings that all three share.
    """

    def rule(own: str) -> Callable[[Call, Tensor], dict[str, Any]]:
        def gradients(call: Call, grad: Tensor) -> dict[str, Any]:
            values = vars(call) | {own: grad}
            return {name: passes[name](*map(values.get, passes[name].schema.input_names)) for name in call.needs}

        return gradients

    for name, op in passes.items():
        op.derivatives.backward(rule(name))
