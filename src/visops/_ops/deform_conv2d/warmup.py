from collections.abc import Iterator

import torch
from torch import Tensor

from .api import deform_conv2d, modulated_deform_conv2d


def outputs(features: Tensor) -> Iterator[Tensor]:
    batch, channels, height, width = features.shape
    shapes = (batch, 18, height, width), (batch, 9, height, width), (channels, channels, 3, 3), (channels,)
    offset, mask, weight, bias = (torch.ones(shape, dtype=features.dtype, requires_grad=True) for shape in shapes)
    yield deform_conv2d(features, offset, weight, padding=1)
    yield modulated_deform_conv2d(features, offset, mask, weight, padding=1)
    yield modulated_deform_conv2d(features, offset, mask, weight, bias, padding=1)
