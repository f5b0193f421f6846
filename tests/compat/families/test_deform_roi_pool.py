import torch
from mmcv import ops

import visops

from ...contract.cases import assert_close
from ..entry_points import STRAY_BOXES, EntryPoint, map_and_rois, noise_like, pooling_arguments


def _arguments():
    return pooling_arguments() | noise_like(torch.empty(5, 2, 2, 4), "offset", "grad_offset") | {"gamma": 0.1}


def _unmoved():
    return _arguments() | noise_like(torch.empty(0), "offset", "grad_offset")


ENTRY_POINTS = [
    EntryPoint("deform_roi_pool_forward", _arguments, "output", refusals=[STRAY_BOXES]),
    EntryPoint("deform_roi_pool_backward", _arguments, adds_to="grad_input grad_offset"),
    EntryPoint("deform_roi_pool_backward-unmoved", _unmoved, adds_to="grad_input"),
]
LAYERS = {"mmcv.DeformRoIPool": (ops.DeformRoIPool(2), lambda: (*map_and_rois(), torch.randn(4, 2, 2, 2)))}


def test_the_entry_points_give_the_operator_and_its_gradients():
    values = _arguments() | {"grad_input": torch.zeros(2, 3, 6, 7), "grad_offset": torch.zeros(5, 2, 2, 4)}
    for entry in ENTRY_POINTS[:2]:
        entry.function(**entry.arguments(**values))
    layer = visops.DeformRoIPool((2, 4), sampling_ratio=2)
    output, pull = torch.func.vjp(lambda x, offset: layer(x, values["rois"], offset), values["input"], values["offset"])
    for name, want in zip(("output", "grad_input", "grad_offset"), (output, *pull(values["grad_output"])), strict=True):
        assert_close(values[name], want, name)
