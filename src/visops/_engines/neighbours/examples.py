import torch
from torch import Tensor


def example_cloud(count: int, dtype: torch.dtype) -> Tensor:
    """Two clouds on a wavy surface above the unit square."""
    x, y = torch.rand(2, 2, count)
    return torch.stack([x, y, (6 * x).sin() * (4 * y).cos() / 8], dim=-1).to(dtype)
