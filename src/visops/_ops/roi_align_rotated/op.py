from typing import Any

from torch import Tensor

from ..._engines.roi.boxes import (
    POOLING_TRAITS,
    TRANSPOSE_TRAITS,
    bins_of,
    map_arguments,
    map_gradient_spec,
    pooled_spec,
)
from ..._engines.roi.rotated import ROTATED, check_samples
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, ThreeSizes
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


@roi_align_rotated.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"input": roi_align_rotated_backward(grad, call.rois, *map_arguments(call.input), *_settings(call))}


@roi_align_rotated_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": roi_align_rotated(grad, call.rois, bins_of(call), *_settings(call))}


def _settings(call: Call) -> tuple[Any, ...]:
    return call.spatial_scale, call.sampling_ratio, call.aligned, call.clockwise
