import torch
from torch import Tensor
from torch.nn.functional import pad


def gathered(features: Tensor, indices: Tensor) -> Tensor:
    """``(B, C, ...)``, with NaN for an index that is out of range."""
    batch, channels, count = features.shape
    places = indices.long().where((indices >= 0) & (indices < count), count).flatten(1)
    values = pad(features, (0, 1), value=torch.nan).gather(2, places[:, None].expand(-1, channels, -1))
    return values.reshape(batch, channels, *indices.shape[1:])
