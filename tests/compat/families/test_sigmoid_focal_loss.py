import torch
from mmcv import ops

from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(4, 3), "input", "output", "grad_input")
    return values | {"target": torch.arange(4), "weight": torch.rand(3), "gamma": 2, "alpha": 0.25}


_STRAY_TARGETS = {"target": torch.full((4,), 4)}, IndexError, "got 4"
ENTRY_POINTS = [
    EntryPoint("sigmoid_focal_loss_forward", _arguments, "output", refusals=[_STRAY_TARGETS]),
    EntryPoint("sigmoid_focal_loss_backward", _arguments, "grad_input"),
]
LAYERS = {"mmcv.focal_loss": (ops.SigmoidFocalLoss(2.0, 0.25), lambda: (torch.randn(6, 3), torch.randint(4, (6,))))}
