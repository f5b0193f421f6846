from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..._runtime.dispatch.schema import Call, Pair
from ..._runtime.memory import rows_in_chunk, sum_dtype


class _Windows(NamedTuple):
    """Some selected positions, and the ``(positions, kh, kw)`` pixels under the kernel at each."""

    positions: tuple[Tensor, Tensor, Tensor]
    pixels: tuple[Tensor, Tensor, Tensor]
    inside: Tensor

    def patches(self, features: Tensor, groups: int) -> Tensor:
        """``(positions, kh, kw, groups, C / groups)``, with zeros for the padding."""
        values = features.permute(0, 2, 3, 1)[self.pixels].where(self.inside[..., None], 0)
        return _grouped(values, 3, groups)

    def rows(self, grad_output: Tensor, groups: int) -> Tensor:
        """``(positions, groups, O / groups)``."""
        return _grouped(grad_output.permute(0, 2, 3, 1)[self.positions], 1, groups)


def masked_conv2d(call: Call) -> None:
    output = call.output
    output.zero_()
    filters = _grouped(call.weight, 0, call.groups)
    for windows in _windows(call, call.features, call.weight.shape[2:]):
        values = torch.einsum("muvgc,gocuv->mgo", windows.patches(call.features, call.groups), filters).flatten(1)
        values = values if call.bias is None else values + call.bias
        output.permute(0, 2, 3, 1)[windows.positions] = values.to(output.dtype)


def masked_conv2d_backward_input(call: Call) -> None:
    grad_features = call.output
    filters = _grouped(call.weight, 0, call.groups)
    total = filters.new_zeros(grad_features.permute(0, 2, 3, 1).shape)
    for windows in _windows(call, grad_features, call.weight.shape[2:]):
        shares = torch.einsum("mgo,gocuv->muvgc", windows.rows(call.grad_output, call.groups), filters).flatten(3)
        total.index_put_(windows.pixels, shares.where(windows.inside[..., None], 0), accumulate=True)
    grad_features.copy_(total.permute(0, 3, 1, 2))


def masked_conv2d_backward_weight(call: Call) -> None:
    features = call.features
    weight_total = torch.zeros_like(call.grad_weight, dtype=sum_dtype(features.dtype))
    bias_total = torch.zeros_like(call.grad_bias, dtype=weight_total.dtype)
    for windows in _windows(call, features, call.kernel_size):
        rows = windows.rows(call.grad_output, call.groups)
        weight_total += torch.einsum("mgo,muvgc->gocuv", rows, windows.patches(features, call.groups)).flatten(0, 1)
        bias_total += rows.sum(dim=0).flatten()
    call.grad_weight.copy_(weight_total)
    call.grad_bias.copy_(bias_total)


def masked_conv2d_anchor(call: Call) -> None:
    mask = call.mask
    height, width = call.output_size
    if mask[:, height:].any() or mask[:, :, width:].any():
        positions = mask.nonzero()[:, 1:]
        row, column = positions[(positions[:, 0] >= height) | (positions[:, 1] >= width)][0].tolist()
        raise ValueError(f"masked_conv2d: mask must select inside the {height}x{width} output, got ({row}, {column})")
    call.output.zero_()
    call.output[:, : mask.shape[1], : mask.shape[2]] = mask[:, :height, :width]


def _grouped(tensor: Tensor, dim: int, groups: int) -> Tensor:
    return tensor.to(sum_dtype(tensor.dtype)).unflatten(dim, (groups, tensor.shape[dim] // groups))


def _windows(call: Call, features: Tensor, kernel_size: Pair) -> Iterator[_Windows]:
    mask, padding, stride, dilation = call.mask, call.padding, call.stride, call.dilation
    _, channels, height, width = features.shape
    tap_y, tap_x = (torch.arange(kernel_size[i], device=mask.device) * dilation[i] - padding[i] for i in (0, 1))
    for positions in mask.nonzero().split(rows_in_chunk(channels * kernel_size[0] * kernel_size[1])):
        images, rows, columns = positions.unbind(1)
        y = (rows * stride[0])[:, None, None] + tap_y[:, None]
        x = (columns * stride[1])[:, None, None] + tap_x
        pixels = images[:, None, None], y.clamp(0, height - 1), x.clamp(0, width - 1)
        yield _Windows((images, rows, columns), pixels, (y >= 0) & (y < height) & (x >= 0) & (x < width))
