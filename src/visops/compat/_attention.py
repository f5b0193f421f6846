"""Deformable attention for callers that give only the shapes of levels that lie end to end."""

from typing import Any

import torch
from torch import Tensor

from .._ops.ms_deform_attn.levels import starts_if_whole


def levels(value: Tensor, shapes: Any) -> tuple[Tensor, Tensor]:
    """The shapes, from a tensor or a list of pairs, and the starts, on the device of `value`."""
    shapes = torch.as_tensor(shapes, dtype=torch.int64)
    sizes = shapes[:, 0] * shapes[:, 1]
    starts = starts_if_whole("ms_deform_attn", value, shapes, sizes.cumsum(0) - sizes)
    # A copy to a GPU need not wait for it; one from a GPU must.
    return shapes.to(value.device, non_blocking=value.is_cuda), starts.to(value.device, non_blocking=value.is_cuda)
