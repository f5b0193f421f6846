"""The entry points of sampling and of the searches."""

import torch

from ...contract import clouds
from ..entry_points import EntryPoint


def _arguments(idx, squares=(2, 5, 3)):
    points, centres = clouds.surface(2, 30).float(), clouds.surface(2, 5).float()
    values = {"points": points, "xyz": points, "source": points, "center_xyz": centres, "target": centres}
    values |= {"dist": torch.rand(2, 30, 30), "temp": torch.full((2, 30), 1e10), "dist2": torch.rand(squares)}
    values |= {"idx": torch.randint(9, idx).int(), "min_radius": 0.1, "max_radius": 0.5, "nsample": 3}
    return values | {"b": 2, "n": 30, "m": 5}


def _stacked():
    values = _arguments((10, 3))
    values |= {name: values[name].flatten(0, 1) for name in ("xyz", "center_xyz")}
    return values | {"xyz_batch_cnt": torch.tensor([20, 40]).int(), "center_xyz_batch_cnt": torch.tensor([4, 6]).int()}


_WIDE = {"points": torch.zeros(2, 30, 4)}, ValueError, r"points must have shape \(B, N, 3\)"
_SHORT = {"xyz_batch_cnt": torch.tensor([20, 39])}, ValueError, "add up to the stack's 60 rows"
ENTRY_POINTS = [
    EntryPoint("furthest_point_sampling_forward", lambda: _arguments((2, 5)), "idx", refusals=[_WIDE]),
    EntryPoint("furthest_point_sampling_with_dist_forward", lambda: _arguments((2, 5)), "idx"),
    EntryPoint("ball_query_forward", lambda: _arguments((2, 5, 3)), "idx"),
    EntryPoint("stack_ball_query_forward", _stacked, "idx", refusals=[_SHORT]),
    EntryPoint("knn_forward", lambda: _arguments((2, 5, 3)), "idx dist2"),
    EntryPoint("three_nn_forward", lambda: _arguments((2, 5, 3)), "idx dist2"),
]
