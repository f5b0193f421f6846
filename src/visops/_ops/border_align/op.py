from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, is_channels_last
from . import reference
from .checks import check_argmax

_NAME = "border_align"
_MOST_STEPS = 1024


@operator("output", "argmax", constants=["argmax"], detached=["boxes"], autocast=["input"], folds=reference.AXES)
def border_align(input: Tensor, boxes: Tensor, pool_size: int) -> tuple[TensorSpec, TensorSpec]:
    """`argmax` is the winner's step along its border."""
    batch, channels, height, width = check_shape(_NAME, "input", input, "N", "4 * C", "H", "W")
    _, count, _ = check_shape(_NAME, "boxes", boxes, batch, "K", 4)
    check_float(_NAME, "input", input)
    check_float(_NAME, "boxes", boxes)
    if channels % 4 != 0:
        raise ValueError(f"{_NAME}: the channels must be a multiple of 4, got {channels}")
    if height == 0 or width == 0:
        raise ValueError(f"{_NAME}: the feature map must have at least one pixel, got {height}x{width}")
    if not 0 <= pool_size <= _MOST_STEPS:
        raise ValueError(f"{_NAME}: pool_size must be in [0, {_MOST_STEPS}], got {pool_size}")
    output = TensorSpec((batch, channels // 4, count, 4), input.dtype, is_channels_last(input))
    return output, output._replace(dtype=torch.int32)


# With the winners given, the operator is linear, so its gradient does not depend on the input's values.
border_align_backward = gradient_operator(
    border_align, "input", constants=["input", "argmax"], check_values=check_argmax
)


def _at_winners(call: Call, values: Tensor) -> Tensor:
    return reference.samples(values, call.boxes, call.pool_size, call.argmax)[..., 0].to(values.dtype)


@border_align.derivatives.tangent("input")
def _(call: Call, input: Tensor) -> tuple[Tensor, None]:
    return _at_winners(call, input), None


@border_align_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": _at_winners(call, grad)}
