from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._runtime.memory import CHUNK, sum_dtype

Pair = Sequence[int]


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


def masked_conv2d(
    output: Tensor,
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
) -> None:
    output.zero_()
    filters = _grouped(weight, 0, groups)
    for windows in _windows(mask, features, weight.shape[2:], padding, stride, dilation):
        values = torch.einsum("muvgc,gocuv->mgo", windows.patches(features, groups), filters).flatten(1)
        output.permute(0, 2, 3, 1)[windows.positions] = (values if bias is None else values + bias).to(output.dtype)


def masked_conv2d_backward_input(
    grad_features: Tensor,
    grad_output: Tensor,
    mask: Tensor,
    weight: Tensor,
    input_size: Pair,
    channels_last: bool,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
) -> None:
    filters = _grouped(weight, 0, groups)
    total = filters.new_zeros(grad_features.permute(0, 2, 3, 1).shape)
    for windows in _windows(mask, grad_features, weight.shape[2:], padding, stride, dilation):
        shares = torch.einsum("mgo,gocuv->muvgc", windows.rows(grad_output, groups), filters).flatten(3)
        total.index_put_(windows.pixels, shares.where(windows.inside[..., None], 0), accumulate=True)
    grad_features.copy_(total.permute(0, 3, 1, 2))


def masked_conv2d_backward_weight(
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_output: Tensor,
    mask: Tensor,
    features: Tensor,
    kernel_size: Pair,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
) -> None:
    weight_total = torch.zeros_like(grad_weight, dtype=sum_dtype(features.dtype))
    bias_total = torch.zeros_like(grad_bias, dtype=weight_total.dtype)
    for windows in _windows(mask, features, kernel_size, padding, stride, dilation):
        rows = windows.rows(grad_output, groups)
        weight_total += torch.einsum("mgo,muvgc->gocuv", rows, windows.patches(features, groups)).flatten(0, 1)
        bias_total += rows.sum(dim=0).flatten()
    grad_weight.copy_(weight_total)
    grad_bias.copy_(bias_total)


def masked_conv2d_anchor(output: Tensor, mask: Tensor, output_size: Pair) -> None:
    height, width = output_size
    if mask[:, height:].any() or mask[:, :, width:].any():
        positions = mask.nonzero()[:, 1:]
        row, column = positions[(positions[:, 0] >= height) | (positions[:, 1] >= width)][0].tolist()
        raise ValueError(f"masked_conv2d: mask must select inside the {height}x{width} output, got ({row}, {column})")
    output.zero_()
    output[:, : mask.shape[1], : mask.shape[2]] = mask[:, :height, :width]


def _grouped(tensor: Tensor, dim: int, groups: int) -> Tensor:
    return tensor.to(sum_dtype(tensor.dtype)).unflatten(dim, (groups, tensor.shape[dim] // groups))


def _windows(
    mask: Tensor, features: Tensor, kernel_size: Pair, padding: Pair, stride: Pair, dilation: Pair
) -> Iterator[_Windows]:
    _, channels, height, width = features.shape
    tap_y, tap_x = (torch.arange(kernel_size[i], device=mask.device) * dilation[i] - padding[i] for i in (0, 1))
    for positions in mask.nonzero().split(max(1, CHUNK // (channels * kernel_size[0] * kernel_size[1]))):
        images, rows, columns = positions.unbind(1)
        y = (rows * stride[0])[:, None, None] + tap_y[:, None]
        x = (columns * stride[1])[:, None, None] + tap_x
        pixels = images[:, None, None], y.clamp(0, height - 1), x.clamp(0, width - 1)
        yield _Windows((images, rows, columns), pixels, (y >= 0) & (y < height) & (x >= 0) & (x < width))
