from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import op


def three_interpolate(features: Tensor, indices: Tensor, weight: Tensor) -> Tensor:
    """Weighted sums of the features of three points each, differentiable in the features and the weights.

    Args:
        features: ``(B, C, m)``.
        indices: ``(B, n, 3)``, each in ``[0, m)``, as `three_nn` gives them.
        weight: ``(B, n, 3)``. They are not normalised.

    Returns:
        ``(B, C, n)``.
    """
    return op.three_interpolate(features, indices, weight)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    features = features.detach().flatten(2).requires_grad_()
    indices = torch.randint(features.shape[2], (len(features), 200, 3), dtype=torch.int32)
    yield partial(three_interpolate, features, indices, torch.rand(indices.shape).to(features.dtype).requires_grad_())
