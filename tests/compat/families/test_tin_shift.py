import torch
from mmcv import ops

from ..entry_points import EntryPoint, noise_like


def _arguments():
    return noise_like(torch.empty(1, 3, 4, 5), "input", "output", "grad_output", "grad_input") | {
        "shift": torch.tensor([[1, -2]], dtype=torch.int32)
    }


_SHORT = {"shift": torch.zeros(2, 2, dtype=torch.int32)}, ValueError, "shift must have shape"
ENTRY_POINTS = [
    EntryPoint("tin_shift_forward", _arguments, "output", refusals=[_SHORT]),
    EntryPoint("tin_shift_backward", _arguments, "grad_input"),
]
LAYERS = {"mmcv.tin_shift": (ops.TINShift(), lambda: (torch.randn(1, 4, 2, 3), torch.randint(-2, 3, (1, 2)).int()))}
