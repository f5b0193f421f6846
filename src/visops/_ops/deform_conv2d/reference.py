from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..._engines.bilinear.reference import Points, locate
from ..._runtime.memory import CHUNK, sum_dtype

Pair = Sequence[int]
Positions = tuple[Tensor, slice, Tensor, Tensor]


def deform_conv2d(
    output: Tensor,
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
) -> None:
    table, filters = _table(input, deform_groups), _grouped(weight.flatten(2), 0, groups)
    window = weight.shape[2:], padding, stride, dilation
    for positions, points, scale in _chunks(input, offset, mask, *window, keeps_nan=inclusive):
        columns = _grouped(points.sample(table, scale).flatten(2), 2, groups)
        values = torch.einsum("ptgc,goct->pgo", columns, filters).flatten(1)
        output[positions] = (values if bias is None else values + bias).to(output.dtype)


def deform_conv2d_backward_input(
    grad_input: Tensor,
    grad_offset: Tensor,
    grad_mask: Tensor,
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
    inclusive: bool = False,
) -> None:
    table, filters = _table(input, deform_groups), _grouped(weight.flatten(2), 0, groups)
    grad_table = filters.new_zeros(table.shape)
    window = weight.shape[2:], padding, stride, dilation
    for positions, points, scale in _chunks(input, offset, mask, *window, keeps_nan=inclusive, takes_edge=inclusive):
        grad_columns = torch.einsum("pgo,goct->ptgc", _grouped(grad_output[positions], 1, groups), filters)
        grad_samples = _grouped(grad_columns.flatten(2), 2, deform_groups)
        points.spread(grad_table, grad_samples, scale)
        grad_y, grad_x, grad_scale = (grad.mT.to(offset.dtype) for grad in points.gradients(table, grad_samples, scale))
        grad_offset[positions] = torch.stack([grad_y, grad_x], dim=-1).flatten(1)
        if mask is not None:
            grad_mask[positions] = grad_scale.flatten(1)
    by_pixel = grad_input.permute(0, 2, 3, 1)
    by_pixel.copy_(grad_table.view(by_pixel.shape))


def deform_conv2d_backward_weight(
    grad_weight: Tensor,
    grad_bias: Tensor,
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
    inclusive: bool = False,
) -> None:
    table = _table(input, deform_groups)
    total = table.new_zeros(grad_weight.shape, dtype=sum_dtype(input.dtype))
    window = kernel_size, padding, stride, dilation
    for positions, points, scale in _chunks(input, offset, mask, *window, keeps_nan=inclusive):
        columns = _grouped(points.sample(table, scale).flatten(2), 2, groups)
        rows = _grouped(grad_output[positions], 1, groups)
        total += torch.einsum("pgo,ptgc->goct", rows, columns).reshape(total.shape)
    grad_weight.copy_(total)
    grad_bias.copy_(grad_output.sum(dim=(0, 2, 3), dtype=total.dtype))


def _table(input: Tensor, deform_groups: int) -> Tensor:
    """One row for each pixel and deformable group."""
    return input.permute(0, 2, 3, 1).reshape(-1, input.shape[1] // deform_groups)


def _grouped(tensor: Tensor, dim: int, groups: int) -> Tensor:
    return tensor.to(sum_dtype(tensor.dtype)).unflatten(dim, (groups, -1))


def _chunks(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    kernel_size: Pair,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    **edges: bool,
) -> Iterator[tuple[Positions, Points, Tensor]]:
    """Some output positions at a time, with their ``(positions, taps, deform_groups)`` points and mask values."""
    batch, channels, height, width = input.shape
    out_height, out_width = offset.shape[2:]
    taps = kernel_size[0] * kernel_size[1]
    deform_groups = offset.shape[1] // (2 * taps)
    dtype = sum_dtype(torch.promote_types(input.dtype, offset.dtype))
    tap = torch.arange(taps, device=input.device)[:, None]
    group = torch.arange(deform_groups, device=input.device)

    def per_point(values: Tensor) -> Tensor:
        return values.to(dtype).unflatten(1, (deform_groups, taps)).mT

    count, step = batch * out_height * out_width, max(1, CHUNK // (4 * taps * channels))
    for begin in range(0, count, step):
        index = torch.arange(begin, min(begin + step, count), device=input.device)
        images, rows, columns = index // (out_height * out_width), index // out_width % out_height, index % out_width
        positions = images, slice(None), rows, columns
        y = rows[:, None, None] * stride[0] - padding[0] + tap // kernel_size[1] * dilation[0]
        x = columns[:, None, None] * stride[1] - padding[1] + tap % kernel_size[1] * dilation[1]
        moves = offset[positions]
        y, x = y + per_point(moves[:, 0::2]), x + per_point(moves[:, 1::2])
        first_row = images[:, None, None] * (height * width * deform_groups) + group
        scale = torch.ones_like(y) if mask is None else per_point(mask[positions])
        yield positions, locate(y, x, height, width, first_row, deform_groups, **edges), scale
