import torch
from mmcv import ops

from ...contract.families.border_align import border_boxes
from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(2, 8, 6, 7), "input", "grad_input") | {"boxes": border_boxes(2, 5, 6, 7).float()}
    values |= noise_like(torch.empty(2, 2, 5, 4), "output", "grad_output")
    return values | {"argmax_idx": torch.randint(4, (2, 2, 5, 4), dtype=torch.int32), "pool_size": 3}


_STRAY_WINNERS = {"argmax_idx": torch.full((2, 2, 5, 4), 4, dtype=torch.int32)}, IndexError, r"in \[0, 3\], got 4"
ENTRY_POINTS = [
    EntryPoint("border_align_forward", _arguments, "output argmax_idx"),
    EntryPoint("border_align_backward", _arguments, adds_to="grad_input", refusals=[_STRAY_WINNERS]),
]
LAYERS = {"mmcv.BorderAlign": (ops.BorderAlign(3), lambda: (torch.randn(2, 8, 6, 7), border_boxes(2, 5, 6, 7).float()))}
