import torch
from mmcv import ops

from ..entry_points import EntryPoint, noise_like


def _filters_and_indices():
    return torch.randn(2, 3, 1, 3, 3), torch.rand(9, 4).argsort(0).view(1, 3, 3, 4).int() + 1


def _arguments():
    filters, indices = _filters_and_indices()
    return (
        noise_like(filters, "input", "grad_in")
        | noise_like(torch.empty(8, 3, 3, 3), "output", "grad_out")
        | {"indices": indices}
    )


ENTRY_POINTS = [
    EntryPoint("active_rotated_filter_forward", _arguments, "output"),
    EntryPoint("active_rotated_filter_backward", _arguments, "grad_in"),
]
LAYERS = {"mmcv.active_rotated_filter": (ops.active_rotated_filter, _filters_and_indices)}
