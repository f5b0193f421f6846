from typing import Any

from torch import Tensor

from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec
from . import reference
from .modes import check_mode


@operator(autocast=["input"], folds=reference.PLANES)
def corner_pool(input: Tensor, mode: str) -> TensorSpec:
    check_shape("corner_pool", "input", input, "N", "C", "H", "W")
    check_float("corner_pool", "input", input)
    check_mode(mode)
    return TensorSpec.of(input)


# The input only chooses the winners.
corner_pool_backward = gradient_operator(corner_pool, "input", constants=["input"])


@corner_pool.derivatives.tangent("input")
def _(call: Call, input: Tensor) -> Tensor:
    return reference.at_winners(input, call.input, call.mode)


@corner_pool_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": reference.at_winners(grad, call.input, call.mode)}
