from torch import Tensor

from ...._ops.roi_align import op
from ...._runtime.checks import check_tensor
from ...._runtime.memory import geometry_dtype
from ..._buffers import add_map_gradient, check_bins, check_buffer, overwrite


def roi_align_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    args = input, rois, (aligned_height, aligned_width), spatial_scale, sampling_ratio, aligned
    if _is_average(pool_mode):
        overwrite(op.roi_align, [output], *args)
        return
    for name, tensor in (("input", input), ("rois", rois), ("output", output)):
        check_tensor("roi_align", name, tensor)
    check_buffer("roi_align", "argmax_y", argmax_y, output.shape, input)
    check_buffer("roi_align", "argmax_x", argmax_x, output.shape, input)
    # mmcv keeps the winners' coordinates in the map's dtype, which may be narrower than the kernel's.
    winner_y, winner_x = (argmax.to(geometry_dtype(input, rois)) for argmax in (argmax_y, argmax_x))
    overwrite(op.roi_align_max, [output, winner_y, winner_x], *args)
    if winner_y is not argmax_y:
        argmax_y.copy_(winner_y)
        argmax_x.copy_(winner_x)


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    check_bins("roi_align", grad_output, aligned_height, aligned_width)
    if _is_average(pool_mode):
        settings = spatial_scale, sampling_ratio, aligned
        add_map_gradient(op.roi_align_backward, grad_input, (grad_output, rois), *settings)
        return
    check_tensor("roi_align", "rois", rois)
    check_buffer("roi_align", "argmax_y", argmax_y, grad_output.shape, grad_output)
    check_buffer("roi_align", "argmax_x", argmax_x, grad_output.shape, grad_output)
    winners = [argmax.to(geometry_dtype(grad_output, rois)) for argmax in (argmax_y, argmax_x)]
    add_map_gradient(op.roi_align_max_backward, grad_input, (grad_output, rois, *winners))


def _is_average(pool_mode: int) -> bool:
    if pool_mode not in (0, 1):
        raise ValueError(f"roi_align: pool_mode must be 0 (max) or 1 (avg), got {pool_mode!r}")
    return pool_mode == 1
