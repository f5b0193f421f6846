from types import ModuleType
from typing import Any

import torch
from torch import Tensor


def _layer(module: ModuleType) -> None:
    """Its results come grouped by image, and not in the order of the boxes."""
    original = module.SimpleRoIAlign.forward

    def forward(self: Any, features: Tensor, rois: Tensor) -> Tensor:
        # mmcv 1.x exports boxes that are in order, and ONNX has no stable sort.
        if torch.onnx.is_in_onnx_export() or features.shape[0] == 1:
            return original(self, features, rois)
        order = rois[:, 0].long().argsort(stable=True)
        return original(self, features, rois[order])[order.argsort()]

    module.SimpleRoIAlign.forward = forward


REPAIRS = {"SimpleRoIAlign": _layer}
