import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._engines.gathering.reference import gathered
from ..._engines.neighbours.clouds import spans_for
from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import sum_dtype
from .op import AXES


@definition(*AXES)
def gather_points(features: Tensor, indices: Tensor) -> Tensor:
    return gathered(features, indices)


@definition(AXES[0] | {"centres": 0}, {"indices": 1, "centres": 1, "output": 2})
def group_around(features: Tensor, indices: Tensor, centres: Tensor, radius: float) -> Tensor:
    grouped, axes = gathered(features.to(sum_dtype(features.dtype)), indices), centres.shape[2]
    return torch.cat([(grouped[:, :axes] - centres.transpose(1, 2)[..., None]) / radius, grouped[:, axes:]], 1)


@definition({"features": 1, "output": 1})
def stack_group_points(
    features: Tensor, indices: Tensor, features_batch_cnt: Tensor, indices_batch_cnt: Tensor
) -> Tensor:
    starts, ends = spans_for(indices.shape[0], indices_batch_cnt, features.shape[0], features_batch_cnt)
    exists = (indices >= 0) & (indices < (ends - starts)[:, None])
    rows = (starts[:, None] + indices).where(exists, features.shape[0])
    return pad(features, (0, 0, 0, 1))[rows].transpose(1, 2)
