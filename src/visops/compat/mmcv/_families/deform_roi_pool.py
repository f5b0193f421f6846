from torch import Tensor

from ...._ops.deform_roi_pool import op
from ...._runtime.checks import check_shape, check_tensor
from ..._buffers import add_each, check_bins, overwrite, unless_empty

_NAME = "deform_roi_pool"


def deform_roi_pool_forward(
    input: Tensor,
    rois: Tensor,
    offset: Tensor,
    output: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    gamma: float,
) -> None:
    settings = (pooled_height, pooled_width), spatial_scale, sampling_ratio, gamma
    overwrite(op.deform_roi_pool, [output], input, rois, unless_empty(_NAME, "offset", offset), *settings)


def deform_roi_pool_backward(
    grad_output: Tensor,
    input: Tensor,
    rois: Tensor,
    offset: Tensor,
    grad_input: Tensor,
    grad_offset: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    gamma: float,
) -> None:
    check_bins(_NAME, grad_output, pooled_height, pooled_width)
    check_tensor(_NAME, "input", input)
    batch, _, height, width = check_shape(_NAME, "input", input, "N", "C", "H", "W")
    moves, settings = unless_empty(_NAME, "offset", offset), (spatial_scale, sampling_ratio, gamma)
    to_map = (
        op.deform_roi_pool_backward,
        grad_input,
        (grad_output, rois, moves, (batch, height, width), False, *settings),
    )
    to_offset = op.deform_roi_pool_backward_offset, grad_offset, (grad_output, input, rois, moves, *settings)
    add_each(to_map, *[] if moves is None else [to_offset])
