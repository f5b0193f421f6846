"""Bilinear samples in plain PyTorch, of maps stored as a ``(rows, channels)`` table with one row per pixel."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..._runtime.memory import sum_dtype


class Points(NamedTuple):
    """Sample points. Each field is ``(*points, 4)``, with one entry for each of the pixels around a point."""

    rows: Tensor
    inside: Tensor
    counted: Tensor  # Those inside, and all four around a NaN that is kept.
    weights: Tensor
    y_slopes: Tensor
    x_slopes: Tensor

    def sample(self, table: Tensor, scale: Tensor) -> Tensor:
        """``(*points, channels)``: the interpolated values, each times its point's `scale`."""
        pixels = self._pixels(table)
        weights = self._scaled_weights(scale).to(pixels.dtype)[..., None]
        # In place saves a chunk of fresh memory, unless autograd would then copy the pixels.
        return (pixels * weights if weights.requires_grad else pixels.mul_(weights)).sum(dim=-2)

    def spread(self, grad_table: Tensor, grad_samples: Tensor, scale: Tensor) -> None:
        """The transpose of `sample`: add to the table's gradient."""
        shares = self._scaled_weights(scale).to(grad_table.dtype)[..., None] * grad_samples[..., None, :]
        grad_table.index_add_(0, self.rows.flatten(), shares.where(self.inside[..., None], 0).flatten(0, -2))

    def gradients(self, table: Tensor, grad_samples: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of `sample` for the points' y, x and scale."""
        dots = (self._pixels(table) * grad_samples[..., None, :]).sum(dim=-1).where(self.inside, 0)
        factors = self.y_slopes * scale[..., None], self.x_slopes * scale[..., None], self.weights
        grad_y, grad_x, grad_scale = ((dots * factor).where(self.counted, 0).sum(dim=-1) for factor in factors)
        return grad_y, grad_x, grad_scale

    def _pixels(self, table: Tensor) -> Tensor:
        # The gradient of index_select is several times as fast as that of indexing.
        pixels = table.index_select(0, self.rows.flatten()).masked_fill_(~self.inside.reshape(-1, 1), 0)
        return pixels.unflatten(0, self.rows.shape).to(sum_dtype(table.dtype))

    def _scaled_weights(self, scale: Tensor) -> Tensor:
        return (self.weights * scale[..., None]).where(self.counted, 0)


def locate(
    y: Tensor,
    x: Tensor,
    height: Tensor | int,
    width: Tensor | int,
    first_row: Tensor,
    pitch: int,
    keeps_nan: bool = False,
    takes_edge: bool = False,
) -> Points:
    """Points on maps whose pixel ``(h, w)`` is row ``first_row + (h * width + w) * pitch`` of the table."""
    on_map = ((y >= -1) & (x >= -1) if takes_edge else (y > -1) & (x > -1)) & (y < height) & (x < width)
    lost = ~(on_map | (y <= -1) | (x <= -1) | (y >= height) | (x >= width)) & keeps_nan
    y, x = y.where(on_map | lost, 0), x.where(on_map | lost, 0)
    top, left = y.detach().nan_to_num().floor(), x.detach().nan_to_num().floor()
    corners = []
    for h, y_weight, y_sign in ((top.long(), 1 - (y - top), -1), (top.long() + 1, y - top, 1)):
        for w, x_weight, x_sign in ((left.long(), 1 - (x - left), -1), (left.long() + 1, x - left, 1)):
            inside = on_map & (h >= 0) & (h < height) & (w >= 0) & (w < width)
            row = (first_row + (h * width + w) * pitch).where(inside, 0)
            corners.append((row, inside, inside | lost, y_weight * x_weight, y_sign * x_weight, x_sign * y_weight))
    return Points(*(torch.stack(field, dim=-1) for field in zip(*corners, strict=True)))
