import torch
from torch import Tensor

from ..._runtime.dispatch.onnx import node, require_opset
from ..._runtime.dispatch.schema import Call

# Beyond any map, and within the integers that a runtime rounds coordinates to.
_FAR = 2.0**30


def deform_conv2d(call: Call) -> Tensor:
    """One ``DeformConv`` node, of opset 19. The standard leaves open what a NaN offset does, so none reaches it."""
    input, offset, weight, groups = call.input, call.offset, call.weight, call.groups
    require_opset("deform_conv2d", "DeformConv", 19)
    dtype = torch.promote_types(torch.promote_types(input.dtype, offset.dtype), torch.float32)
    offset = offset.to(dtype)
    operands = input, weight, offset.where(offset.abs() < _FAR, _FAR), call.bias, call.mask
    convolved = node(
        "DeformConv",
        *(None if operand is None else operand.to(dtype) for operand in operands),
        dtype=dtype,
        shape=(input.shape[0], weight.shape[0], *offset.shape[2:]),
        pads=[*call.padding, *call.padding],
        strides=list(call.stride),
        dilations=list(call.dilation),
        group=groups,
        offset_group=call.deform_groups,
    ).to(input.dtype)
    if not call.inclusive:
        return convolved
    lost = _has_lost_sample(call, offset)
    by_channel = lost.repeat_interleave(input.shape[1] // call.deform_groups, dim=1)
    by_group = by_channel.unflatten(1, (groups, -1)).any(dim=2)
    return convolved.masked_fill(by_group.repeat_interleave(weight.shape[0] // groups, dim=1), torch.nan)


def _has_lost_sample(call: Call, offset: Tensor) -> Tensor:
    """``(N, deform_groups, Ho, Wo)``: whether a tap has a NaN coordinate, and no other that puts it outside."""
    size, kernel_size = call.input.shape[2:], call.weight.shape[2:]
    moves = offset.unflatten(1, (-1, *kernel_size, 2))
    y, x = (
        torch.arange(kernel_size[axis], device=offset.device)[:, None] * call.dilation[axis]
        + (torch.arange(offset.shape[2 + axis], device=offset.device) * call.stride[axis] - call.padding[axis])
        for axis in (0, 1)
    )
    y, x = y[:, None, :, None] + moves[:, :, :, :, 0], x[:, None] + moves[:, :, :, :, 1]
    outside = (y <= -1) | (y >= size[0]) | (x <= -1) | (x >= size[1])
    return ((y.isnan() | x.isnan()) & ~outside).flatten(2, 3).any(dim=2)
