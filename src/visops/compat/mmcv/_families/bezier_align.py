from torch import Tensor

from ...._ops.bezier_align import op
from ..._buffers import add_map_gradient, check_bins, overwrite


def bezier_align_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> None:
    settings = (aligned_height, aligned_width), spatial_scale, sampling_ratio, aligned
    overwrite(op.bezier_align, [output], input, rois, *settings)


def bezier_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> None:
    check_bins("bezier_align", grad_output, aligned_height, aligned_width)
    add_map_gradient(op.bezier_align_backward, grad_input, (grad_output, rois), spatial_scale, sampling_ratio, aligned)
