from collections.abc import Iterator

import torch
from torch import Tensor

from .api import ms_deform_attn


def outputs(features: Tensor) -> Iterator[Tensor]:
    value, shapes = features.flatten(2).mT[:, :, None], torch.tensor([features.shape[2:]])
    for dtype in (torch.float32, features.dtype):
        for queries in (1, value.shape[1]):
            locations = torch.rand(len(value), queries, 1, 1, 4, 2, dtype=dtype, requires_grad=True)
            yield ms_deform_attn(value, shapes, torch.tensor([0]), locations, locations[..., 0])
