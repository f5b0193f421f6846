"""Random shapes for the families' ``examples``. About half of all pairs overlap."""

import torch
from torch import Tensor


def example_boxes(count: int, dtype: torch.dtype, solid: bool = False) -> Tensor:
    axes = 3 if solid else 2
    return torch.cat([24 * torch.rand(count, axes), 6 + 9 * torch.rand(count, axes), torch.randn(count, 1)], 1).to(
        dtype
    )


def example_polygons(count: int, dtype: torch.dtype, corners: int = 4) -> Tensor:
    angles = (torch.arange(corners) + 0.6 * torch.rand(count, corners)) * (2 * torch.pi / corners)
    rays = torch.view_as_real(torch.polar(4 + 6 * torch.rand(count, corners), angles))
    return (24 * torch.rand(count, 1, 2) + rays).flatten(1).to(dtype)
