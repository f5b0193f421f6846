"""`columns` and `ones` are mmcv's workspaces, and `im2col_step` their size. None of them is used."""

from torch import Tensor

from ...._ops.deform_conv2d import op
from ...._runtime.checks import check_shape, check_tensor
from ..._buffers import add, overwrite

_NAME = "deform_conv2d"


def deform_conv_forward(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    output: Tensor,
    columns: Tensor,
    ones: Tensor,
    kW: int,
    kH: int,
    dW: int,
    dH: int,
    padW: int,
    padH: int,
    dilationW: int,
    dilationH: int,
    group: int,
    deformable_group: int,
    im2col_step: int,
) -> None:
    _check_kernel("weight", weight, kH, kW)
    settings = (padH, padW), (dH, dW), (dilationH, dilationW), group, deformable_group
    overwrite(op.deform_conv2d, [output], input, offset, None, weight, None, *settings)


def deform_conv_backward_input(
    input: Tensor,
    offset: Tensor,
    gradOutput: Tensor,
    gradInput: Tensor,
    gradOffset: Tensor,
    weight: Tensor,
    columns: Tensor,
    kW: int,
    kH: int,
    dW: int,
    dH: int,
    padW: int,
    padH: int,
    dilationW: int,
    dilationH: int,
    group: int,
    deformable_group: int,
    im2col_step: int,
) -> None:
    _check_kernel("weight", weight, kH, kW)
    check_tensor(_NAME, "offset", offset)
    settings = (padH, padW), (dH, dW), (dilationH, dilationW), group, deformable_group
    buffers = gradInput, gradOffset, offset.new_empty((*offset.shape[:1], 0, *offset.shape[2:]))
    add(op.deform_conv2d_backward_input, buffers, gradOutput, input, offset, None, weight, *settings, only=0)


def deform_conv_backward_parameters(
    input: Tensor,
    offset: Tensor,
    gradOutput: Tensor,
    gradWeight: Tensor,
    columns: Tensor,
    ones: Tensor,
    kW: int,
    kH: int,
    dW: int,
    dH: int,
    padW: int,
    padH: int,
    dilationW: int,
    dilationH: int,
    group: int,
    deformable_group: int,
    scale: float,
    im2col_step: int,
) -> None:
    _check_kernel("gradWeight", gradWeight, kH, kW)
    settings = (padH, padW), (dH, dW), (dilationH, dilationW), group, deformable_group
    buffers = gradWeight, gradWeight.new_zeros(gradWeight.shape[0])
    add(op.deform_conv2d_backward_weight, buffers, gradOutput, input, offset, None, (kH, kW), *settings, scale=scale)


def modulated_deform_conv_forward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    output: Tensor,
    columns: Tensor,
    kernel_h: int,
    kernel_w: int,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    group: int,
    deformable_group: int,
    with_bias: bool,
) -> None:
    _check_kernel("weight", weight, kernel_h, kernel_w)
    settings = (pad_h, pad_w), (stride_h, stride_w), (dilation_h, dilation_w), group, deformable_group
    overwrite(op.deform_conv2d, [output], input, offset, mask, weight, bias if with_bias else None, *settings)


def modulated_deform_conv_backward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    columns: Tensor,
    grad_input: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_offset: Tensor,
    grad_mask: Tensor,
    grad_output: Tensor,
    kernel_h: int,
    kernel_w: int,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    group: int,
    deformable_group: int,
    with_bias: bool,
) -> None:
    _check_kernel("weight", weight, kernel_h, kernel_w)
    settings = (pad_h, pad_w), (stride_h, stride_w), (dilation_h, dilation_w), group, deformable_group
    operands = grad_output, input, offset, mask
    # This comes first because the other buffers have the operands' shapes, and so may be the operands.
    buffers = grad_weight, grad_bias if with_bias else weight.new_zeros(weight.shape[0])
    add(op.deform_conv2d_backward_weight, buffers, *operands, (kernel_h, kernel_w), *settings)
    add(op.deform_conv2d_backward_input, [grad_input, grad_offset, grad_mask], *operands, weight, *settings, only=0)


def _check_kernel(name: str, weight: Tensor, height: int, width: int) -> None:
    check_tensor(_NAME, name, weight)
    check_shape(_NAME, name, weight, "O", "C / groups", height, width)
