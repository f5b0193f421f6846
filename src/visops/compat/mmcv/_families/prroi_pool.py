from torch import Tensor

from ...._ops.prroi_pool import op
from ..._buffers import add, add_map_gradient, check_bins, overwrite


def prroi_pool_forward(
    input: Tensor, rois: Tensor, output: Tensor, pooled_height: int, pooled_width: int, spatial_scale: float
) -> None:
    overwrite(op.prroi_pool, [output], input, rois, (pooled_height, pooled_width), spatial_scale)


def prroi_pool_backward(
    grad_output: Tensor, rois: Tensor, grad_input: Tensor, pooled_height: int, pooled_width: int, spatial_scale: float
) -> None:
    check_bins("prroi_pool", grad_output, pooled_height, pooled_width)
    add_map_gradient(op.prroi_pool_backward, grad_input, (grad_output, rois), spatial_scale)


def prroi_pool_coor_backward(
    output: Tensor,
    grad_output: Tensor,
    input: Tensor,
    rois: Tensor,
    grad_rois: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> None:
    """`output` is not read: subtracting it from the edge integrals, as mmcv does, loses all precision on tiny boxes."""
    check_bins("prroi_pool", grad_output, pooled_height, pooled_width)
    add(op.prroi_pool_backward_rois, [grad_rois], grad_output, input, rois, spatial_scale)
