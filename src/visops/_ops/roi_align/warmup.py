from collections.abc import Iterator

import torch
from torch import Tensor

from .api import roi_align


def outputs(features: Tensor) -> Iterator[Tensor]:
    for pool_mode in ("avg", "max"):
        yield roi_align(features, torch.tensor([[0.0, 1, 1, 6, 6]]), 2, pool_mode=pool_mode)
