from collections.abc import Iterator

import torch
from torch import Tensor

from .api import prroi_pool


def outputs(features: Tensor) -> Iterator[Tensor]:
    yield prroi_pool(features, torch.tensor([[0.0, 1, 1, 6, 6]], requires_grad=True), 2)
