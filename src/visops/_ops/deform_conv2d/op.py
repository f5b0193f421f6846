from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..._runtime.autograd import Call
from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.memory import Layout, is_channels_last
from ..._runtime.multilinear import add_terms, declare_linear
from ..._runtime.operator import operator
from ..._sampling.convolution import check_groups, check_operands, convolved_size

_NAME = "deform_conv2d"
_SAMPLES = "Tensor input, Tensor offset, Tensor? mask"
_SETTINGS = "int[2] padding, int[2] stride, int[2] dilation, int groups, int deform_groups"
Pair = Sequence[int]


@operator(
    f"({_SAMPLES}, Tensor weight, Tensor? bias, {_SETTINGS}) -> Tensor",
    saves=["input", "offset", "mask", "weight"],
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
) -> Layout:
    """`offset` and `mask` share a dtype, which may differ from the one that the other tensors share."""
    check_operands(_NAME, "input", input, weight, bias, groups)
    size = _check_samples(input, offset, mask, weight.shape[2:], padding, stride, dilation, deform_groups)
    return Layout((input.shape[0], weight.shape[0], *size), input.dtype, is_channels_last(input))


@operator(
    f"(Tensor grad_output, {_SAMPLES}, Tensor weight, {_SETTINGS})"
    " -> (Tensor grad_input, Tensor grad_offset, Tensor grad_mask)",
    saves=["grad_output", "input", "offset", "mask", "weight"],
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
) -> tuple[Layout, Layout, Layout]:
    """Without a mask, `grad_mask` has no channels."""
    check_operands(_NAME, "input", input, weight, None, groups)
    size = _check_samples(input, offset, mask, weight.shape[2:], padding, stride, dilation, deform_groups)
    check_shape(_NAME, "grad_output", grad_output, input.shape[0], weight.shape[0], *size)
    check_same_dtype(_NAME, "grad_output", grad_output, "input", input)
    grad_mask = Layout((input.shape[0], 0, *size), offset.dtype) if mask is None else Layout.of(mask)
    return Layout.of(input), Layout.of(offset), grad_mask


@operator(
    f"(Tensor grad_output, {_SAMPLES}, SymInt[2] kernel_size, {_SETTINGS}) -> (Tensor grad_weight, Tensor grad_bias)",
    saves=["grad_output", "input", "offset", "mask"],
)
def deform_conv2d_backward_weight(
    grad_output: Tensor,
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    kernel_size: Pair,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
    deform_groups: int,
) -> tuple[Layout, Layout]:
    check_shape(_NAME, "input", input, "N", "C", "H", "W")
    check_float(_NAME, "input", input)
    size = _check_samples(input, offset, mask, kernel_size, padding, stride, dilation, deform_groups)
    check_shape(_NAME, "grad_output", grad_output, input.shape[0], "O", *size)
    check_same_dtype(_NAME, "grad_output", grad_output, "input", input)
    in_channels, out_channels = input.shape[1], grad_output.shape[1]
    check_groups(_NAME, in_channels, out_channels, groups)
    weight_shape = (out_channels, in_channels // groups, *kernel_size)
    return Layout(weight_shape, input.dtype), Layout((out_channels,), input.dtype)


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


def _settings(call: Call) -> tuple[Pair, Pair, Pair, int, int]:
    return call.padding, call.stride, call.dilation, call.groups, call.deform_groups


def _convolve(call: Call, input: Tensor, mask: Tensor | None, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return deform_conv2d(input, call.offset, mask, weight, bias, *_settings(call))


def _gradients(
    call: Call, needs: set[str], grad: Tensor, input: Tensor, mask: Tensor | None, weight: Tensor
) -> dict[str, Tensor]:
    """The needed gradients of the convolution of these operands, with the call's offset and settings."""
    samples, gradients = (input, call.offset, mask), {}
    if "grad_output" in needs:
        gradients["grad_output"] = _convolve(call, input, mask, weight)
    if needs & {"input", "offset", "mask"}:
        results = deform_conv2d_backward_input(grad, *samples, weight, *_settings(call))
        gradients["input"], gradients["offset"], gradients["mask"] = results
    if "weight" in needs:
        results = deform_conv2d_backward_weight(grad, *samples, weight.shape[2:], *_settings(call))
        gradients["weight"], gradients["bias"] = results
    elif "bias" in needs:
        gradients["bias"] = grad.sum(dim=(0, 2, 3))
    return {name: gradient for name, gradient in gradients.items() if name in needs}


@deform_conv2d.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return _gradients(call, call.needs, grad, call.input, call.mask, call.weight)


@deform_conv2d.derivatives.tangent("input", "mask", "weight", "bias")
def _(call: Call, bias: Tensor | None = None, **tangents: Tensor) -> Tensor:
    operands = {"input": call.input, "mask": call.mask, "weight": call.weight}
    terms = [_convolve(call, **operands | {name: tangent}) for name, tangent in tangents.items()]
    if bias is not None:
        terms.append(bias[:, None, None].expand(call.output.shape).clone())
    return sum(terms[1:], terms[0])


@deform_conv2d_backward_input.derivatives.backward
def _(call: Call, input: Tensor | None, offset: Tensor | None, mask: Tensor | None) -> dict[str, Any]:
    if offset is not None:
        raise NotImplementedError(f"{_NAME}: the gradient of offset cannot be differentiated again")
    # The convolution is linear in the input and in the mask, so an incoming gradient takes its operand's place.
    terms = []
    if input is not None:
        terms.append(_gradients(call, call.needs - {"input"}, call.grad_output, input, call.mask, call.weight))
    if mask is not None and call.mask is not None:
        terms.append(_gradients(call, call.needs - {"mask"}, call.grad_output, call.input, mask, call.weight))
    return add_terms(terms, call.needs)


@deform_conv2d_backward_weight.derivatives.backward
def _(call: Call, weight: Tensor | None, bias: Tensor | None) -> dict[str, Any]:
    if weight is None:
        weight = call.input.new_zeros(call.grad_weight.shape)
    gradients = _gradients(call, call.needs - {"grad_output"}, call.grad_output, call.input, call.mask, weight)
    if "grad_output" in call.needs:
        gradients["grad_output"] = _convolve(call, call.input, call.mask, weight, bias)
    return gradients


declare_linear(deform_conv2d_backward_input, grad_output=None, input="grad_input", mask="grad_mask", weight=None)
declare_linear(deform_conv2d_backward_weight, grad_output=None, input="grad_bias", mask="grad_bias")


def _operations(weight: Tensor, offset: Tensor) -> int:
    """The matrix product's, as for an ordinary convolution."""
    return 2 * weight.numel() * offset.shape[0] * offset.shape[2] * offset.shape[3]


deform_conv2d.flops(lambda call: _operations(call.weight, call.offset))
deform_conv2d_backward_input.flops(lambda call: _operations(call.weight, call.offset))
deform_conv2d_backward_weight.flops(lambda call: _operations(call.grad_weight, call.offset))
