import torch
from mmcv import ops

import visops

from ...contract.cases import assert_close
from ..entry_points import EXTENSION, EntryPoint, noise_like

_WORKSPACES = "routput", "rmasks", "rtop_grad", "rbottom_grad_hs", "rbottom_grad", "rmask_grad"


def _arguments():
    values = noise_like(torch.empty(2, 3, 3, 4), "features", "rfeatures", "bottom_grad")
    values |= noise_like(torch.empty(2, 9, 6, 8), "masks", "mask_grad") | noise_like(torch.empty(0), *_WORKSPACES)
    values |= noise_like(torch.empty(2, 3, 6, 8), "output", "top_grad")
    return values | {"kernel_size": 3, "group_size": 1, "scale_factor": 2}


ENTRY_POINTS = [
    EntryPoint(
        "carafe_naive_forward", _arguments, "output", refusals=[({"kernel_size": 2}, ValueError, "must be odd")]
    ),
    EntryPoint("carafe_naive_backward", _arguments, adds_to="bottom_grad mask_grad"),
    EntryPoint("carafe_forward", _arguments, "output rfeatures"),
    EntryPoint("carafe_backward", _arguments, "bottom_grad mask_grad"),
]
LAYERS = {"mmcv.CARAFE": (ops.CARAFE(3, 1, 2), lambda: (torch.randn(2, 3, 3, 4), torch.randn(2, 9, 6, 8)))}


def test_both_pairs_of_entry_points_give_the_operator_and_its_gradients():
    for forward, backward in (ENTRY_POINTS[:2], ENTRY_POINTS[2:]):
        values = _arguments() | {"bottom_grad": torch.zeros(2, 3, 3, 4), "mask_grad": torch.zeros(2, 9, 6, 8)}
        for entry in (forward, backward):
            EXTENSION[entry.name](**entry.arguments(**values))
        output, pull = torch.func.vjp(visops.CARAFE(3, 1, 2), values["features"], values["masks"])
        for name, want in zip(("output", "bottom_grad", "mask_grad"), (output, *pull(values["top_grad"])), strict=True):
            assert_close(values[name], want, name)
