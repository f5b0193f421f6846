from torch import Tensor

from ...._ops.riroi_align_rotated import op as invariant
from ...._ops.roi_align_rotated import op
from ..._buffers import add_map_gradient, check_bins, overwrite


def roi_align_rotated_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> None:
    settings = (pooled_height, pooled_width), spatial_scale, sampling_ratio, aligned, clockwise
    overwrite(op.roi_align_rotated, [output], input, rois, *settings)


def roi_align_rotated_backward(
    grad_output: Tensor,
    rois: Tensor,
    grad_input: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> None:
    check_bins("roi_align_rotated", grad_output, pooled_height, pooled_width)
    settings = spatial_scale, sampling_ratio, aligned, clockwise
    add_map_gradient(op.roi_align_rotated_backward, grad_input, (grad_output, rois), *settings)


def riroi_align_rotated_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    num_samples: int,
    num_orientations: int,
    clockwise: bool,
) -> None:
    settings = (pooled_height, pooled_width), spatial_scale, num_samples, num_orientations, clockwise
    overwrite(invariant.riroi_align_rotated, [output], features, rois, *settings)


def riroi_align_rotated_backward(
    grad_output: Tensor,
    rois: Tensor,
    grad_input: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    num_samples: int,
    num_orientations: int,
    clockwise: bool,
) -> None:
    check_bins("riroi_align_rotated", grad_output, pooled_height, pooled_width)
    settings = spatial_scale, num_samples, num_orientations, clockwise
    add_map_gradient(invariant.riroi_align_rotated_backward, grad_input, (grad_output, rois), *settings)
