from collections.abc import Iterator

import torch
from torch import Tensor

from .api import masked_conv2d


def outputs(features: Tensor) -> Iterator[Tensor]:
    batch, channels, height, width = features.shape
    for filters in (4, channels):
        weight = features.new_ones((filters, channels, 3, 3), requires_grad=True)
        for bias in (None, features.new_ones(filters, requires_grad=True)):
            for mask in (torch.eye(height, width), torch.ones(height, width)):
                yield masked_conv2d(features, mask.expand(batch, -1, -1), weight, bias, padding=1)
