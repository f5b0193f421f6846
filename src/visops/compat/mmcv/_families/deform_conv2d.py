"""`columns` and `ones` are mmcv's workspaces, and `im2col_step` their size. None of them is used."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from ...._engines.convolution.shapes import convolved_size
from ...._ops.deform_conv2d import op
from ...._runtime.checks import check_shape, check_tensor
from ..._buffers import add, check_buffer, compute_into, overwrite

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
    offset, mask = _as_read(input, weight, offset, mask, settings)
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
    used = _as_read(input, weight, offset, mask, settings)
    operands = grad_output, input, *used
    # This comes first because the other buffers have the operands' shapes, and so may be the operands.
    buffers = grad_weight, grad_bias if with_bias else weight.new_zeros(weight.shape[0])
    add(op.deform_conv2d_backward_weight, buffers, *operands, (kernel_h, kernel_w), *settings)
    if used[0] is offset and used[1] is mask:
        add(op.deform_conv2d_backward_input, [grad_input, grad_offset, grad_mask], *operands, weight, *settings, only=0)
        return
    parts = [tensor.new_empty(tensor.shape) for tensor in used]
    add(op.deform_conv2d_backward_input, [grad_input, *parts], *operands, weight, *settings, only=0)
    for name, buffer, whole, part in (("offset", grad_offset, offset, parts[0]), ("mask", grad_mask, mask, parts[1])):
        check_buffer(_NAME, f"grad_{name}", buffer, whole.shape, whole)
        padded = pad(part.flatten(1), (0, whole.shape[1:].numel() - part.shape[1:].numel()))
        compute_into(_NAME, buffer, padded.view(whole.shape).detach)


def _as_read(input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, settings: Sequence[Any]) -> list[Tensor]:
    """mmcv reads each image's first values as if they had the right shape, and DyHead's weights were trained so."""
    for name, tensor in (("input", input), ("offset", offset), ("mask", mask)):
        check_tensor(_NAME, name, tensor)
    check_shape(_NAME, "input", input, "N", "C", "H", "W")
    size = convolved_size(_NAME, input.shape[2:], weight.shape[2:], *settings[:3])
    points = settings[4] * weight.shape[2] * weight.shape[3]
    return [_leading(offset, (2 * points, *size)), _leading(mask, (points, *size))]


def _leading(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """What does not fit is left for the operator to refuse."""
    count = shape[0] * shape[1] * shape[2]
    if tensor.dim() != 4 or tuple(tensor.shape[1:]) == shape or not 0 < count <= math.prod(tensor.shape[1:]):
        return tensor
    return tensor.flatten(1)[:, :count].unflatten(1, shape)


def _check_kernel(name: str, weight: Tensor, height: int, width: int) -> None:
    check_tensor(_NAME, name, weight)
    check_shape(_NAME, name, weight, "O", "C / groups", height, width)
