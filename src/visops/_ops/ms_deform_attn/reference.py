from collections.abc import Iterator

import torch
from torch import Tensor

from ..._engines.bilinear.reference import Points, locate
from ..._runtime.memory import CHUNK, sum_dtype
from .levels import LONGEST_SIDE, check_levels


def ms_deform_attn(
    output: Tensor, value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> None:
    check_levels(value, shapes, starts)
    table, fits = _table(value), _levels_fit(value, shapes, starts)
    for queries, points in _chunks(value, shapes * fits, starts, locations):
        attended = points.sample(table, weights[:, queries]).sum(dim=(3, 4))
        output[:, queries] = attended.flatten(2).where(fits, torch.nan)


def ms_deform_attn_backward(
    grad_value: Tensor,
    grad_locations: Tensor,
    grad_weights: Tensor,
    grad_output: Tensor,
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
) -> None:
    check_levels(value, shapes, starts)
    table, shapes = _table(value), shapes * _levels_fit(value, shapes, starts)
    grad_table = table.new_zeros(table.shape, dtype=sum_dtype(value.dtype))
    for queries, points in _chunks(value, shapes, starts, locations):
        grad_samples = grad_output[:, queries].to(grad_table.dtype).unflatten(2, value.shape[2:])[:, :, :, None, None]
        points.spread(grad_table, grad_samples, weights[:, queries])
        grad_y, grad_x, grad_weights[:, queries] = points.gradients(table, grad_samples, weights[:, queries])
        grad_locations[:, queries] = torch.stack([grad_x * shapes[:, 1:], grad_y * shapes[:, :1]], dim=-1)
    grad_value.copy_(grad_table[: value.shape[:3].numel()].view(value.shape))


def _table(value: Tensor) -> Tensor:
    """One row for each pixel and head. Points outside the map index the first row, so there always is one."""
    return value.flatten(0, 2) if value.shape[:3].numel() else value.new_zeros(1, value.shape[3])


def _levels_fit(value: Tensor, shapes: Tensor, starts: Tensor) -> Tensor:
    has_sides = ((shapes >= 0) & (shapes <= LONGEST_SIDE)).all()
    return has_sides & ((starts >= 0) & (shapes[:, 0] * shapes[:, 1] <= value.shape[1] - starts)).all()


def _chunks(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor) -> Iterator[tuple[slice, Points]]:
    """Some queries at a time, with their ``(B, queries, heads, levels, points)`` points."""
    batch, pixels, heads, channels = value.shape
    heights, widths = shapes[:, :1], shapes[:, 1:]
    images = torch.arange(batch, device=value.device)[:, None, None, None, None]
    first_row = (images * pixels + starts[:, None]) * heads + torch.arange(heads, device=value.device)[:, None, None]
    step = max(1, CHUNK // max(1, 4 * batch * locations.shape[2:5].numel() * channels))
    for begin in range(0, locations.shape[1], step):
        queries = slice(begin, begin + step)
        x, y = locations[:, queries].to(sum_dtype(torch.promote_types(value.dtype, locations.dtype))).unbind(-1)
        yield queries, locate(y * heights - 0.5, x * widths - 0.5, heights, widths, first_row, heads)
