from collections.abc import Iterator

import torch
from torch import Tensor

from ..._engines.bilinear.reference import Points, locate
from ..._runtime.dispatch.schema import Call, Pair
from ..._runtime.memory import rows_in_chunk, slices, sum_dtype

Positions = tuple[Tensor, slice, Tensor, Tensor]


def deform_conv2d(call: Call) -> None:
    table, filters = _table(call.input, call.deform_groups), _grouped(call.weight.flatten(2), 0, call.groups)
    for positions, points, scale in _chunks(call, call.weight.shape[2:], keeps_nan=call.inclusive):
        columns = _grouped(points.sample(table, scale).flatten(2), 2, call.groups)
        values = torch.einsum("ptgc,goct->pgo", columns, filters).flatten(1)
        call.output[positions] = (values if call.bias is None else values + call.bias).to(call.output.dtype)


def deform_conv2d_backward_input(call: Call) -> None:
    table, filters = _table(call.input, call.deform_groups), _grouped(call.weight.flatten(2), 0, call.groups)
    grad_table = filters.new_zeros(table.shape)
    for positions, points, scale in _chunks(
        call, call.weight.shape[2:], keeps_nan=call.inclusive, takes_edge=call.inclusive
    ):
        grad_columns = torch.einsum("pgo,goct->ptgc", _grouped(call.grad_output[positions], 1, call.groups), filters)
        grad_samples = _grouped(grad_columns.flatten(2), 2, call.deform_groups)
        points.spread(grad_table, grad_samples, scale)
        grad_y, grad_x, grad_scale = (
            grad.mT.to(call.offset.dtype) for grad in points.gradients(table, grad_samples, scale)
        )
        call.grad_offset[positions] = torch.stack([grad_y, grad_x], dim=-1).flatten(1)
        if call.mask is not None:
            call.grad_mask[positions] = grad_scale.flatten(1)
    by_pixel = call.grad_input.permute(0, 2, 3, 1)
    by_pixel.copy_(grad_table.view(by_pixel.shape))


def deform_conv2d_backward_weight(call: Call) -> None:
    table = _table(call.input, call.deform_groups)
    total = table.new_zeros(call.grad_weight.shape, dtype=sum_dtype(call.input.dtype))
    for positions, points, scale in _chunks(call, call.kernel_size, keeps_nan=call.inclusive):
        columns = _grouped(points.sample(table, scale).flatten(2), 2, call.groups)
        rows = _grouped(call.grad_output[positions], 1, call.groups)
        total += torch.einsum("pgo,ptgc->goct", rows, columns).reshape(total.shape)
    call.grad_weight.copy_(total)
    call.grad_bias.copy_(call.grad_output.sum(dim=(0, 2, 3), dtype=total.dtype))


def _table(input: Tensor, deform_groups: int) -> Tensor:
    """One row for each pixel and deformable group."""
    return input.permute(0, 2, 3, 1).contiguous().view(-1, input.shape[1] // deform_groups)


def _grouped(tensor: Tensor, dim: int, groups: int) -> Tensor:
    return tensor.to(sum_dtype(tensor.dtype)).unflatten(dim, (groups, -1))


def _chunks(call: Call, kernel_size: Pair, **edges: bool) -> Iterator[tuple[Positions, Points, Tensor]]:
    """Some output positions at a time, with their ``(positions, taps, deform_groups)`` points and mask values."""
    input, offset, mask = call.input, call.offset, call.mask
    padding, stride, dilation = call.padding, call.stride, call.dilation
    batch, channels, height, width = input.shape
    out_height, out_width = offset.shape[2:]
    taps = kernel_size[0] * kernel_size[1]
    deform_groups = offset.shape[1] // (2 * taps)
    dtype = sum_dtype(torch.promote_types(input.dtype, offset.dtype))
    tap = torch.arange(taps, device=input.device)[:, None]
    group = torch.arange(deform_groups, device=input.device)

    def per_point(values: Tensor) -> Tensor:
        return values.to(dtype).unflatten(1, (deform_groups, taps)).mT

    for chunk in slices(batch * out_height * out_width, rows_in_chunk(4 * taps * channels)):
        index = torch.arange(chunk.start, chunk.stop, device=input.device)
        images, rows, columns = index // (out_height * out_width), index // out_width % out_height, index % out_width
        positions = images, slice(None), rows, columns
        y = rows[:, None, None] * stride[0] - padding[0] + tap // kernel_size[1] * dilation[0]
        x = columns[:, None, None] * stride[1] - padding[1] + tap % kernel_size[1] * dilation[1]
        moves = offset[positions]
        y, x = y + per_point(moves[:, 0::2]), x + per_point(moves[:, 1::2])
        first_row = images[:, None, None] * (height * width * deform_groups) + group
        scale = torch.ones_like(y) if mask is None else per_point(mask[positions])
        yield positions, locate(y, x, height, width, first_row, deform_groups, **edges), scale
