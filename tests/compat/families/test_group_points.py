from functools import partial

import torch
from mmcv import ops

from ..entry_points import EntryPoint, noise_like

_SIZES = {"b": 2, "c": 5, "n": 7, "m": 7, "npoints": 4, "nsample": 3}


def _arguments(indices, output, features=(2, 5, 7)):
    values = noise_like(torch.empty(features), "features", "grad_features") | noise_like(
        torch.empty(output), "out", "grad_out"
    )
    values |= {"features_batch_cnt": torch.tensor([3, 4]).int(), "idx_batch_cnt": torch.tensor([1, 3]).int()}
    return values | {"idx": torch.randint(7, indices).int(), "weight": torch.rand(indices)} | _SIZES


_CALLS = {
    "gather_points": partial(_arguments, (2, 4), (2, 5, 4)),
    "group_points": partial(_arguments, (2, 4, 3), (2, 5, 4, 3)),
    "stack_group_points": partial(_arguments, (4, 3), (4, 5, 3), (7, 5)),
    "three_interpolate": partial(_arguments, (2, 4, 3), (2, 5, 4)),
}
ENTRY_POINTS = [
    *(EntryPoint(f"{name}_forward", make, "out") for name, make in _CALLS.items()),
    *(EntryPoint(f"{name}_backward", make, adds_to="grad_features") for name, make in _CALLS.items()),
]
LAYERS = {
    "mmcv grouping_operation": (
        ops.grouping_operation,
        lambda: (torch.randn(2, 5, 7), torch.randint(7, (2, 4, 3)).int()),
    ),
    "mmcv QueryAndGroup": (
        ops.QueryAndGroup(0.5, 4),
        lambda: (torch.rand(2, 20, 3), torch.rand(2, 5, 3), torch.rand(2, 6, 20)),
    ),
}
