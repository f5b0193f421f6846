from torch import Tensor

from ..._engines.windows.reference import blend, match, spread
from ..._runtime.dispatch.definitions import definition
from ..._runtime.dispatch.schema import Pair
from .op import BATCH, window


@definition(BATCH)
def correlation(input1: Tensor, input2: Tensor, max_displacement: int, dilation_patch: Pair) -> Tensor:
    return match(input2, input1, window(max_displacement, dilation_patch))


@definition(BATCH)
def correlation_backward_input1(
    grad_output: Tensor, input2: Tensor, max_displacement: int, dilation_patch: Pair
) -> Tensor:
    return blend(input2, grad_output, window(max_displacement, dilation_patch))


@definition(BATCH)
def correlation_backward_input2(
    grad_output: Tensor, input1: Tensor, max_displacement: int, dilation_patch: Pair
) -> Tensor:
    return spread(input1, grad_output, window(max_displacement, dilation_patch))
