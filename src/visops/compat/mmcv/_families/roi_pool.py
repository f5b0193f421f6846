from torch import Tensor

from ...._ops.roi_pool import op
from ...._runtime.dispatch.onnx import refuse_torchscript_exporter
from ..._buffers import add_map_gradient, check_bins, overwrite


def roi_pool_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> None:
    # mmcv's ONNX rule is the MaxRoiPool node, whose bins are Caffe's.
    refuse_torchscript_exporter("roi_pool")
    overwrite(op.roi_pool, [output, argmax], input, rois, (pooled_height, pooled_width), spatial_scale, False)


def roi_pool_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax: Tensor,
    grad_input: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> None:
    check_bins("roi_pool", grad_output, pooled_height, pooled_width)
    add_map_gradient(op.roi_pool_backward, grad_input, (grad_output, rois, argmax))
