from collections.abc import Iterator

import torch
from torch import Tensor

from .api import tin_shift


def outputs(features: Tensor) -> Iterator[Tensor]:
    for dtype in (torch.int32, torch.int64, torch.float32, features.dtype):
        yield tin_shift(features, torch.ones(len(features), 2, dtype=dtype, requires_grad=dtype.is_floating_point))
