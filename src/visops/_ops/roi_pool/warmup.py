from collections.abc import Iterator

import torch
from torch import Tensor

from .api import roi_pool


def outputs(features: Tensor) -> Iterator[Tensor]:
    for bins in ("mmcv", "caffe"):
        yield roi_pool(features, torch.tensor([[0.0, 1, 1, 6, 6]]), 2, bins=bins)
