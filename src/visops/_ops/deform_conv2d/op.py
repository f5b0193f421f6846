from torch import Tensor

from ..._engines.convolution.shapes import check_groups, check_operands, convolved_size
from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Pair, TwoSizes
from ..._runtime.memory import TensorSpec, is_channels_last
from .rules import declare_rules

_NAME = "deform_conv2d"


@operator(
    saves=["input", "offset", "mask", "weight"],
    fixed={"inclusive": False},
    autocast=["input", "weight", "bias"],
    folds=[dict.fromkeys(["input", "offset", "mask", "output"], 0)],
)
def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
    deform_groups: int,
) -> TensorSpec:
    """`offset` and `mask` share a dtype, which may differ from the one that the other tensors share."""
    check_operands(_NAME, "input", input, weight, bias, groups)
    size = _check_samples(input, offset, mask, weight.shape[2:], padding, stride, dilation, deform_groups)
    return TensorSpec((input.shape[0], weight.shape[0], *size), input.dtype, is_channels_last(input))


@operator(
    "grad_input",
    "grad_offset",
    "grad_mask",
    saves=["grad_output", "input", "offset", "mask", "weight"],
    fixed={"inclusive": False},
    folds=[dict.fromkeys(["grad_output", "input", "offset", "mask", "grad_input", "grad_offset", "grad_mask"], 0)],
)
def deform_conv2d_backward_input(
    grad_output: Tensor,
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
    deform_groups: int,
) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
    """Without a mask, `grad_mask` has no channels."""
    check_operands(_NAME, "input", input, weight, None, groups)
    size = _check_samples(input, offset, mask, weight.shape[2:], padding, stride, dilation, deform_groups)
    check_shape(_NAME, "grad_output", grad_output, input.shape[0], weight.shape[0], *size)
    check_same_dtype(_NAME, "grad_output", grad_output, "input", input)
    grad_mask = TensorSpec((input.shape[0], 0, *size), offset.dtype) if mask is None else TensorSpec.of(mask)
    return TensorSpec.of(input), TensorSpec.of(offset), grad_mask


@operator("grad_weight", "grad_bias", saves=["grad_output", "input", "offset", "mask"], fixed={"inclusive": False})
def deform_conv2d_backward_weight(
    grad_output: Tensor,
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    kernel_size: TwoSizes,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
    deform_groups: int,
) -> tuple[TensorSpec, TensorSpec]:
    check_shape(_NAME, "input", input, "N", "C", "H", "W")
    check_float(_NAME, "input", input)
    size = _check_samples(input, offset, mask, kernel_size, padding, stride, dilation, deform_groups)
    check_shape(_NAME, "grad_output", grad_output, input.shape[0], "O", *size)
    check_same_dtype(_NAME, "grad_output", grad_output, "input", input)
    in_channels, out_channels = input.shape[1], grad_output.shape[1]
    check_groups(_NAME, in_channels, out_channels, groups)
    weight_shape = (out_channels, in_channels // groups, *kernel_size)
    return TensorSpec(weight_shape, input.dtype), TensorSpec((out_channels,), input.dtype)


def check_deform_groups(op: str, in_channels: int, deform_groups: int) -> None:
    if deform_groups < 1 or in_channels % deform_groups != 0:
        raise ValueError(
            f"{op}: the input channels must be a multiple of a positive deform_groups, got {in_channels} with"
            f" {deform_groups} deform_groups"
        )


def _check_samples(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    kernel_size: Pair,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    deform_groups: int,
) -> tuple[int, int]:
    """Check that there is an offset and a mask value for every sample, and return the output's size."""
    size = convolved_size(_NAME, input.shape[2:], kernel_size, padding, stride, dilation)
    check_deform_groups(_NAME, input.shape[1], deform_groups)
    taps = deform_groups * kernel_size[0] * kernel_size[1]
    check_shape(_NAME, "offset", offset, input.shape[0], 2 * taps, *size)
    check_float(_NAME, "offset", offset)
    if mask is not None:
        check_shape(_NAME, "mask", mask, input.shape[0], taps, *size)
        check_same_dtype(_NAME, "mask", mask, "offset", offset)
    return size


_OPERATORS = deform_conv2d, deform_conv2d_backward_input, deform_conv2d_backward_weight
declare_rules(*_OPERATORS)
# Here a sample at exactly -1 has the slope towards pixel 0, and one with a NaN coordinate is NaN unless the other
# coordinate puts it outside.
_INCLUSIVE = [each.variant("_inclusive", inclusive=True) for each in _OPERATORS]
deform_conv2d_inclusive, backward_input_inclusive, backward_weight_inclusive = _INCLUSIVE
declare_rules(*_INCLUSIVE)
