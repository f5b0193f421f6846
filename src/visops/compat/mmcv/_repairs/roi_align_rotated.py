from types import ModuleType
from typing import Any

from ...._ops.roi_align_rotated import api, op
from ...._runtime.checks import as_pair
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """Its ONNX node gets the height as its width, and the map's gradient the boxes' dtype. It clears its output."""
    reroute(module.RoIAlignRotatedFunction, op.roi_align_rotated, api.operands, input=0)
    module.RoIAlignRotatedFunction.symbolic = staticmethod(_node)


def _node(
    g: Any,
    input: Any,
    rois: Any,
    output_size: Any,
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Any:
    height, width = as_pair("roi_align_rotated", "output_size", output_size)
    sampling = {"sampling_ratio_i": sampling_ratio, "aligned_i": aligned, "clockwise_i": clockwise}
    sizes = {"output_height_i": height, "output_width_i": width, "spatial_scale_f": spatial_scale}
    return g.op("mmcv::MMCVRoIAlignRotated", input, rois, **sizes, **sampling)


REPAIRS = {"RoIAlignRotatedFunction": _function}
