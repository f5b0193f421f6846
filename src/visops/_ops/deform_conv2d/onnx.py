from collections.abc import Sequence

import torch
from torch import Tensor

from ..._runtime.onnx import node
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
) -> Tensor:
    """One ``DeformConv`` node, of opset 19. The standard leaves open what a NaN offset does, so none reaches it."""
    output = op.deform_conv2d.describe(
        input, offset, mask, weight, bias, padding, stride, dilation, groups, deform_groups
    )
    dtype = torch.promote_types(torch.promote_types(input.dtype, offset.dtype), torch.float32)
    offset = offset.to(dtype)
    operands = input, weight, offset.where(offset.abs() < _FAR, _FAR), bias, mask
    return node(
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
