from collections.abc import Iterator

import torch
from torch import Tensor

from .api import sigmoid_focal_loss


def outputs(features: Tensor) -> Iterator[Tensor]:
    logits = features.flatten(1)
    for weight in (None, features.new_ones(logits.shape[1])):
        for reduction in ("none", "mean"):
            yield sigmoid_focal_loss(logits, torch.arange(len(logits)), weight=weight, reduction=reduction)
