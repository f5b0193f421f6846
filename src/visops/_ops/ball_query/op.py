import numpy as np
import torch
from torch import Tensor

from ..._engines.neighbours.clouds import MOST_NEIGHBOURS, check_cloud, check_lengths, check_stacks
from ..._runtime.checks import check_range
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

_NAME = "ball_query"
_TENSORS = "xyz", "center_xyz", "output"
# Its square is a float32.
_LONGEST = 1.8e19


def squared(radius: float) -> float:
    """As mmcv rounds it: in float32, whatever the points' dtype."""
    return float(np.float32(radius) ** 2) if radius < _LONGEST else float("inf")


def check_counts(op: str, call: Call) -> None:
    check_lengths(_NAME, "xyz_batch_cnt", call.xyz_batch_cnt, call.xyz)
    check_lengths(_NAME, "center_xyz_batch_cnt", call.center_xyz_batch_cnt, call.center_xyz)


@operator(constants=_TENSORS, folds=[dict.fromkeys(_TENSORS, 0)])
def ball_query(xyz: Tensor, center_xyz: Tensor, min_radius: float, max_radius: float, sample_num: int) -> TensorSpec:
    batch, _, _ = check_cloud(_NAME, "xyz", xyz, "B", "N", 3)
    _, count, _ = check_cloud(_NAME, "center_xyz", center_xyz, batch, "M", 3)
    _check_ball(min_radius, max_radius, sample_num)
    return TensorSpec((batch, count, sample_num), torch.int32)


@operator(constants=[*_TENSORS, "xyz_batch_cnt", "center_xyz_batch_cnt"], check_values=check_counts, known_as=_NAME)
def stack_ball_query(
    xyz: Tensor,
    center_xyz: Tensor,
    xyz_batch_cnt: Tensor,
    center_xyz_batch_cnt: Tensor,
    min_radius: float,
    max_radius: float,
    sample_num: int,
) -> TensorSpec:
    check_cloud(_NAME, "xyz", xyz, "N", 3)
    count, _ = check_cloud(_NAME, "center_xyz", center_xyz, "M", 3)
    check_stacks(_NAME, xyz_batch_cnt=xyz_batch_cnt, center_xyz_batch_cnt=center_xyz_batch_cnt)
    _check_ball(min_radius, max_radius, sample_num)
    return TensorSpec((count, sample_num), torch.int32)


def _check_ball(min_radius: float, max_radius: float, sample_num: int) -> None:
    if not 0 <= min_radius < max_radius:
        raise ValueError(f"{_NAME}: the radii must be 0 <= min_radius < max_radius, got {min_radius} and {max_radius}")
    check_range(_NAME, "sample_num", sample_num, 1, MOST_NEIGHBOURS)
