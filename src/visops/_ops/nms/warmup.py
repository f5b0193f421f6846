from collections.abc import Iterator

import torch
from torch import Tensor

from .api import nms, nms_match, soft_nms


def outputs(features: Tensor) -> Iterator[Tensor]:
    for dtype in (torch.float32, features.dtype):
        dets = torch.tensor([[0, 0, 4, 4, 0.9], [1, 1, 5, 5, 0.8]], dtype=dtype)
        yield from nms(dets[:, :4], dets[:, 4], 0.5)
        yield from soft_nms(dets[:, :4], dets[:, 4])
        yield from nms_match(dets, 0.5)
