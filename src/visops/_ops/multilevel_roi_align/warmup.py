from collections.abc import Iterator

import torch
from torch import Tensor

from .api import multilevel_roi_align


def outputs(features: Tensor) -> Iterator[Tensor]:
    yield multilevel_roi_align([features, features], torch.tensor([[0.0, 1, 1, 6, 6]]), 2, [1, 0.5])
