from collections.abc import Sequence

import torch
from torch import Tensor

from ..._runtime.dispatch.onnx import node, require_opset
from . import op

Pair = Sequence[int]
# Beyond any map, and within the integers that a runtime rounds coordinates to.
_FAR = 2.0**30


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
    inclusive: bool = False,
) -> Tensor:
    """One ``DeformConv`` node, of opset 19. The standard leaves open what a NaN offset does, so none reaches it."""
    require_opset("deform_conv2d", "DeformConv", 19)
    output = op.deform_conv2d.describe(
        input, offset, mask, weight, bias, padding, stride, dilation, groups, deform_groups
    )
    dtype = torch.promote_types(torch.promote_types(input.dtype, offset.dtype), torch.float32)
    offset = offset.to(dtype)
    operands = input, weight, offset.where(offset.abs() < _FAR, _FAR), bias, mask
    convolved = node(
        "DeformConv",
        *(None if operand is None else operand.to(dtype) for operand in operands),
        dtype=dtype,
        shape=output.shape,
        pads=[*padding, *padding],
        strides=list(stride),
        dilations=list(dilation),
        group=groups,
        offset_group=deform_groups,
    ).to(input.dtype)
    if not inclusive:
        return convolved
    lost = _has_lost_sample(offset, input.shape[2:], weight.shape[2:], padding, stride, dilation)
    by_channel = lost.repeat_interleave(input.shape[1] // deform_groups, dim=1)
    by_group = by_channel.unflatten(1, (groups, -1)).any(dim=2)
    return convolved.masked_fill(by_group.repeat_interleave(weight.shape[0] // groups, dim=1), torch.nan)


def _has_lost_sample(
    offset: Tensor, size: Pair, kernel_size: Pair, padding: Pair, stride: Pair, dilation: Pair
) -> Tensor:
    """``(N, deform_groups, Ho, Wo)``: whether a tap has a NaN coordinate, and no other that puts it outside."""
    moves = offset.unflatten(1, (-1, *kernel_size, 2))
    y, x = (
        torch.arange(kernel_size[axis], device=offset.device)[:, None] * dilation[axis]
        + (torch.arange(offset.shape[2 + axis], device=offset.device) * stride[axis] - padding[axis])
        for axis in (0, 1)
    )
    y, x = y[:, None, :, None] + moves[:, :, :, :, 0], x[:, None] + moves[:, :, :, :, 1]
    outside = (y <= -1) | (y >= size[0]) | (x <= -1) | (x >= size[1])
    return ((y.isnan() | x.isnan()) & ~outside).flatten(2, 3).any(dim=2)
