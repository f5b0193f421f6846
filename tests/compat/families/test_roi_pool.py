import torch
from mmcv import ops

from visops.compat import torchvision

from ...contract.cases import recorded
from ..entry_points import EXTENSION, EntryPoint, map_and_rois, pooling_arguments

_STRAY_WINNERS = {"argmax": torch.full((5, 3, 2, 4), 42, dtype=torch.int32)}, IndexError, "got 42"
ENTRY_POINTS = [
    EntryPoint("roi_pool_forward", pooling_arguments, "output argmax"),
    EntryPoint("roi_pool_backward", pooling_arguments, adds_to="grad_input", refusals=[_STRAY_WINNERS]),
]
LAYERS = {
    "mmcv.RoIPool": (ops.RoIPool(3), map_and_rois),
    "torchvision.RoIPool": (torchvision.RoIPool(2, 1.0), map_and_rois),
}


def test_roi_pool_gives_mmcvs_argmax():
    cases = [case for case in recorded("roi_pool").values() if "argmax" in case]
    assert cases
    for case in cases:
        output, argmax = torch.empty_like(case["output"]), torch.empty_like(case["argmax"])
        settings = *case["output_size"], case["spatial_scale"]
        EXTENSION["roi_pool_forward"](case["input"], case["rois"], output, argmax, *settings)
        assert torch.equal(argmax, case["argmax"])
