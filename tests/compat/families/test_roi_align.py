import torch
from mmcv import ops

from visops.compat import torchvision, upsnet

from ..entry_points import EXTENSION, STRAY_BOXES, EntryPoint, map_and_rois, pooling_arguments


def _upsnet_extension(features, rois):
    output, grad = features.new_zeros(4, 3, 2, 2), torch.ones_like(features)
    upsnet.roi_align_cuda.roi_align_forward(2, 2, 2, 1.0, features, rois, output)
    upsnet.roi_align_cuda.roi_align_backward(2, 2, 2, 1.0, output, rois, grad)
    return output, grad


def _average():
    return pooling_arguments() | {"pool_mode": 1}


_FORWARD_REFUSALS = [STRAY_BOXES, ({"pool_mode": 2}, ValueError, "pool_mode must be 0")]
_BACKWARD_REFUSALS = [
    ({"rois": torch.full((5, 5), -1.0)}, IndexError, "row 0 of rois"),
    ({"aligned_width": 3}, ValueError, "grad_output must have shape"),
]
ENTRY_POINTS = [
    EntryPoint("roi_align_forward", pooling_arguments, "output argmax_y argmax_x", refusals=_FORWARD_REFUSALS),
    EntryPoint("roi_align_backward", pooling_arguments, adds_to="grad_input", refusals=_BACKWARD_REFUSALS),
    EntryPoint("roi_align_forward-avg", _average, "output"),
    EntryPoint("roi_align_backward-avg", _average, adds_to="grad_input"),
]
LAYERS = {
    "mmcv.RoIAlign": (ops.RoIAlign(3), map_and_rois),
    "mmcv.RoIAlign-max": (ops.RoIAlign(3, pool_mode="max"), map_and_rois),
    "upsnet.RoIAlign": (upsnet.RoIAlign(2, 2, 1.0), map_and_rois),
    "torchvision.RoIAlign": (torchvision.RoIAlign(2, 1.0, 2), map_and_rois),
}
OTHER_CALLS = {"upsnet.roi_align_cuda": (_upsnet_extension, map_and_rois)}


def test_roi_align_gives_the_winners_coordinates():
    output, argmax_y, argmax_x = torch.empty(3, 2, 1, 1, 1)
    rois = torch.tensor([[0.0, 0, 0, 4, 2], [0, 1, 1, 1, 1]])
    ramp = torch.arange(16.0).view(1, 1, 4, 4)
    EXTENSION["roi_align_forward"](ramp, rois, output, argmax_y, argmax_x, 1, 1, 1.0, 0, 0, True)
    assert [tensor.flatten().tolist() for tensor in (output, argmax_y, argmax_x)] == [[7, 0], [1, -1], [3, -1]]
