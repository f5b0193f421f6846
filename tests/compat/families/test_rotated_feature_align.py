import torch
from mmcv import ops

from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(2, 3, 4, 5), "features", "output", "grad_output", "grad_input")
    return values | {"best_bboxes": 8 * torch.rand(40, 5), "spatial_scale": 0.5, "points": 5}


ENTRY_POINTS = [
    EntryPoint("rotated_feature_align_forward", _arguments, "output"),
    EntryPoint("rotated_feature_align_backward", _arguments, adds_to="grad_input"),
]
LAYERS = {
    "mmcv.rotated_feature_align": (ops.rotated_feature_align, lambda: (torch.randn(2, 3, 4, 5), 30 * torch.rand(40, 5)))
}
