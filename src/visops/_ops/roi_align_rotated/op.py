from torch import Tensor

from ..._engines.roi.boxes import POOLING_TRAITS, TRANSPOSE_TRAITS, map_gradient_spec, pooled_spec
from ..._engines.roi.rotated import ROTATED, check_samples
from ..._engines.roi.rules import declare_transposes
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Pair, ThreeSizes
from ..._runtime.memory import TensorSpec

_NAME = "roi_align_rotated"


@operator(**POOLING_TRAITS)
def roi_align_rotated(
    input: Tensor,
    rois: Tensor,
    output_size: Pair,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> TensorSpec:
    spec = pooled_spec(_NAME, input, rois, output_size, spatial_scale, ROTATED)
    check_samples(_NAME, output_size, sampling_ratio)
    return spec


@operator(**TRANSPOSE_TRAITS)
def roi_align_rotated_backward(
    grad_output: Tensor,
    rois: Tensor,
    map_size: ThreeSizes,
    channels_last: bool,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> TensorSpec:
    spec = map_gradient_spec(_NAME, grad_output, rois, map_size, channels_last, spatial_scale, ROTATED)
    check_samples(_NAME, grad_output.shape[2:], sampling_ratio)
    return spec


declare_transposes(roi_align_rotated, roi_align_rotated_backward)
