"""PyTorch's share of the work on a GPU: products with a chunk of the column matrix, each a step of a plan."""

import torch
from torch import Tensor

from ..._runtime import gpu


def filters_of(weight: Tensor, groups: int) -> Tensor:
    """``(groups, outputs of a group, taps * channels of a group)``."""
    return weight.permute(0, 2, 3, 1).reshape(groups, weight.shape[0] // groups, weight.shape[1:].numel())


def multiply(output: Tensor, columns: Tensor, filters: Tensor, bias: Tensor | None, first: int, count: int) -> None:
    groups = filters.shape[0]
    factors, rows = (_used(columns, count), filters.mT), _rows(output, groups, first, count)
    if bias is None:
        torch.bmm(*factors, out=rows)
    else:
        torch.baddbmm(bias.view(groups, 1, -1), *factors, out=rows)


def multiply_back(grad_columns: Tensor, grads: Tensor, filters: Tensor, first: int, count: int) -> None:
    gpu.multiply_into(_used(grad_columns, count), _rows(grads, filters.shape[0], first, count), filters)


def add_outer_products(total: Tensor, grads: Tensor, columns: Tensor, first: int, count: int) -> None:
    rows = _rows(grads, total.shape[0], first, count).mT
    if first == 0:
        gpu.multiply_into(total, rows, _used(columns, count))
    else:
        total += gpu.multiply_into(torch.empty_like(total), rows, _used(columns, count))


def finish_weight(grad_weight: Tensor, grad_bias: Tensor, total: Tensor, grads: Tensor) -> None:
    by_tap = grad_weight.permute(0, 2, 3, 1)
    by_tap.copy_(total.view(by_tap.shape))
    grad_bias.copy_(grads.sum(dim=(0, 2, 3), dtype=total.dtype))


def _rows(feature_map: Tensor, groups: int, first: int, count: int) -> Tensor:
    """Some positions of a dense channels-last map, as ``(groups, positions, channels of a group)``."""
    channels = feature_map.shape[1]
    start = feature_map.storage_offset() + first * channels
    return feature_map.as_strided((groups, count, channels // groups), (channels // groups, channels, 1), start)


def _used(columns: Tensor, count: int) -> Tensor:
    """The last chunk may be shorter."""
    return columns if count == columns.shape[1] else columns.narrow(1, 0, count)
