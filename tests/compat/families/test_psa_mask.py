import torch
from mmcv import ops

from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(2, 8, 3, 5), "input", "grad_input")
    values |= noise_like(torch.empty(2, 15, 3, 5), "output", "grad_output") | {"psa_type": 0, "num_": 2}
    return values | {"h_feature": 3, "w_feature": 5, "h_mask": 4, "w_mask": 2, "half_h_mask": 1, "half_w_mask": 0}


_REFUSALS = [
    ({"half_h_mask": 2}, ValueError, r"half_w_mask must be \(1, 0\), got \(2, 0\)"),
    ({"num_": 3}, ValueError, r"input must have shape \(3, 8, 3, 5\)"),
    ({"psa_type": 2}, ValueError, "psa_type must be .* got 2"),
]
ENTRY_POINTS = [
    EntryPoint("psamask_forward", _arguments, "output", refusals=_REFUSALS),
    EntryPoint("psamask_backward", _arguments, "grad_input", refusals=_REFUSALS),
]
LAYERS = {"mmcv.PSAMask": (ops.PSAMask("distribute", (3, 2)), lambda: (torch.randn(2, 6, 3, 4),))}
