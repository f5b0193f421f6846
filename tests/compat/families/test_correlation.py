from functools import partial

import torch
from mmcv import ops

from ..entry_points import EntryPoint, noise_like


def _arguments(side=1):
    values = noise_like(torch.empty(2, 3, 4, 5), "input1", "input2", "grad_input1", "grad_input2")
    values |= noise_like(torch.empty(2, 3, 3, 5 - side, 5), "output", "grad_output") | {"patchH": 3, "patchW": 3}
    ones = "kW", "dilationH", "dilationW", "dilation_patchH", "dilation_patchW", "dH", "dW"
    return values | dict.fromkeys(ones, 1) | {"kH": side, "padH": 0, "padW": 0}


_EVEN_PATCH = {"patchH": 2, "patchW": 2}, ValueError, "one odd number, got 2 and 2"
ENTRY_POINTS = [
    EntryPoint("correlation_forward", _arguments, "output", refusals=[_EVEN_PATCH]),
    EntryPoint("correlation_forward-patches", partial(_arguments, 2), "output"),
    EntryPoint("correlation_backward", partial(_arguments, 2), "grad_input1 grad_input2"),
]
LAYERS = {"mmcv.Correlation": (ops.Correlation(), lambda: (torch.randn(2, 3, 4, 5), torch.randn(2, 3, 4, 5)))}
