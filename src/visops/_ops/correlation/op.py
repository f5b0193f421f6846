"""The operators compare single pixels. A larger kernel is a sum over their result, which `api` takes."""

from torch import Tensor

from ..._engines.convolution.shapes import LARGEST_SETTING
from ..._engines.windows.window import Window, declare_gradients
from ..._runtime.checks import check_float, check_range, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair
from ..._runtime.memory import TensorSpec, is_channels_last

_NAME = "correlation"
_FARTHEST = 128
BATCH = dict.fromkeys(["input1", "input2", "grad_output", "output"], 0)


def window(max_displacement: int, dilation_patch: Pair) -> Window:
    return Window(2 * max_displacement + 1, dilation=(dilation_patch[0], dilation_patch[1]))


def window_of(call: Call) -> Window:
    return window(call.max_displacement, call.dilation_patch)


@operator(saves=["input1", "input2"], linear_in=["input1", "input2"], autocast=["input1", "input2"], folds=[BATCH])
def correlation(input1: Tensor, input2: Tensor, max_displacement: int, dilation_patch: Pair) -> TensorSpec:
    spec = _products_spec("input1", input1, max_displacement, dilation_patch)
    check_shape(_NAME, "input2", input2, *input1.shape)
    check_same_dtype(_NAME, "input2", input2, "input1", input1)
    return spec


@operator(saves=["grad_output", "input2"], linear_in=["grad_output", "input2"], folds=[BATCH])
def correlation_backward_input1(
    grad_output: Tensor, input2: Tensor, max_displacement: int, dilation_patch: Pair
) -> TensorSpec:
    return _gradient_spec(grad_output, "input2", input2, max_displacement, dilation_patch)


@operator(saves=["grad_output", "input1"], linear_in=["grad_output", "input1"], folds=[BATCH])
def correlation_backward_input2(
    grad_output: Tensor, input1: Tensor, max_displacement: int, dilation_patch: Pair
) -> TensorSpec:
    return _gradient_spec(grad_output, "input1", input1, max_displacement, dilation_patch)


def _products_spec(name: str, input: Tensor, max_displacement: int, dilation_patch: Pair) -> TensorSpec:
    batch, channels, height, width = check_shape(_NAME, name, input, "N", "C", "H", "W")
    check_float(_NAME, name, input)
    check_range(_NAME, "max_displacement", max_displacement, 0, _FARTHEST)
    for step in dilation_patch:
        check_range(_NAME, "dilation_patch", step, 1, LARGEST_SETTING)
    if channels == 0:
        raise ValueError(f"{_NAME}: {name} must have at least one channel, got {tuple(input.shape)}")
    return TensorSpec((batch, (2 * max_displacement + 1) ** 2, height, width), input.dtype, is_channels_last(input))


def _gradient_spec(grad: Tensor, name: str, other: Tensor, max_displacement: int, dilation_patch: Pair) -> TensorSpec:
    check_shape(_NAME, "grad_output", grad, *_products_spec(name, other, max_displacement, dilation_patch).shape)
    check_same_dtype(_NAME, "grad_output", grad, name, other)
    return TensorSpec.of(other)


declare_gradients(grad_output=correlation, input1=correlation_backward_input1, input2=correlation_backward_input2)
correlation.flops(lambda call: 2 * call.output.numel() * call.input1.shape[1])
correlation_backward_input1.flops(lambda call: 2 * call.output.numel() * call.grad_output.shape[1])
correlation_backward_input2.flops(lambda call: 2 * call.output.numel() * call.grad_output.shape[1])
