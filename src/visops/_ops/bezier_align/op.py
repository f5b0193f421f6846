from typing import Any

from torch import Tensor

from ..._engines.roi.boxes import (
    MAX_FREE_SIDE,
    POOLING_TRAITS,
    TRANSPOSE_TRAITS,
    Form,
    bins_of,
    check_sampling_ratio,
    map_arguments,
    map_gradient_spec,
    pooled_spec,
)
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, ThreeSizes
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


@bezier_align.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    settings = call.spatial_scale, call.sampling_ratio, call.aligned
    return {"input": bezier_align_backward(grad, call.rois, *map_arguments(call.input), *settings)}


@bezier_align_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    settings = call.spatial_scale, call.sampling_ratio, call.aligned
    return {"grad_output": bezier_align(grad, call.rois, bins_of(call), *settings)}
