from torch import Tensor

from ..._engines.roi.boxes import (
    MAX_FREE_SIDE,
    POOLING_TRAITS,
    TRANSPOSE_TRAITS,
    Form,
    check_sampling_ratio,
    map_gradient_spec,
    pooled_spec,
)
from ..._engines.roi.rules import declare_transposes
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Pair, ThreeSizes
from ..._runtime.memory import TensorSpec

_NAME = "bezier_align"
CURVES = Form("beziers", 16, MAX_FREE_SIDE)
# A bin is at least this large, so that between level curves it still has a sample.
LEAST_SIZE = 1e-30


@operator(**POOLING_TRAITS)
def bezier_align(
    input: Tensor, rois: Tensor, output_size: Pair, spatial_scale: float, sampling_ratio: int, aligned: bool
) -> TensorSpec:
    check_sampling_ratio(_NAME, sampling_ratio)
    return pooled_spec(_NAME, input, rois, output_size, spatial_scale, CURVES)


@operator(**TRANSPOSE_TRAITS)
def bezier_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    map_size: ThreeSizes,
    channels_last: bool,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> TensorSpec:
    check_sampling_ratio(_NAME, sampling_ratio)
    return map_gradient_spec(_NAME, grad_output, rois, map_size, channels_last, spatial_scale, CURVES)


declare_transposes(bezier_align, bezier_align_backward)
