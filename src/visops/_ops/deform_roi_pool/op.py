from typing import Any

from torch import Tensor

from ..._engines.roi.boxes import (
    MAX_FREE_SIDE,
    UPRIGHT,
    across_images,
    bins_of,
    check_sampling_ratio,
    images_of,
    map_arguments,
    map_gradient_spec,
    pooled_spec,
)
from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, ThreeSizes
from ..._runtime.memory import TensorSpec

_NAME = "deform_roi_pool"
_FORM = UPRIGHT._replace(longest_side=MAX_FREE_SIDE)
_BY_BOX = {"grad_output": 0, "rois": 0, "offset": 0, "output": 0}


@operator(
    saves=["input", "rois", "offset"],
    detached=["rois"],
    linear_in=["input"],
    autocast=["input"],
    folds=[{"input": 1, "output": 1}, _BY_BOX, across_images("input", "offset", "output")],
    check_values=images_of("input"),
)
def deform_roi_pool(
    input: Tensor,
    rois: Tensor,
    offset: Tensor | None,
    output_size: Pair,
    spatial_scale: float,
    sampling_ratio: int,
    gamma: float,
) -> TensorSpec:
    output = pooled_spec(_NAME, input, rois, output_size, spatial_scale, _FORM)
    _check_moves(offset, (output.shape[0], 2, *output_size), sampling_ratio, gamma)
    return output


@operator(
    saves=["grad_output", "rois", "offset"],
    detached=["rois"],
    linear_in=["grad_output"],
    folds=[{"grad_output": 1, "output": 1}, across_images("map_size", "grad_output", "offset", "output")],
    check_values=images_of("map_size"),
)
def deform_roi_pool_backward(
    grad_output: Tensor,
    rois: Tensor,
    offset: Tensor | None,
    map_size: ThreeSizes,
    channels_last: bool,
    spatial_scale: float,
    sampling_ratio: int,
    gamma: float,
) -> TensorSpec:
    gradient = map_gradient_spec(_NAME, grad_output, rois, map_size, channels_last, spatial_scale, _FORM)
    _check_moves(offset, (rois.shape[0], 2, *grad_output.shape[2:]), sampling_ratio, gamma)
    return gradient


@operator(
    linear_in=["grad_output", "input"],
    folds=[_BY_BOX, across_images("input", "grad_output", "offset", "output")],
    check_values=images_of("input"),
)
def deform_roi_pool_backward_offset(
    grad_output: Tensor,
    input: Tensor,
    rois: Tensor,
    offset: Tensor,
    spatial_scale: float,
    sampling_ratio: int,
    gamma: float,
) -> TensorSpec:
    bins = check_shape(_NAME, "grad_output", grad_output, "K", "C", "Ph", "Pw")[2:]
    output = deform_roi_pool.describe(input, rois, offset, bins, spatial_scale, sampling_ratio, gamma)
    check_shape(_NAME, "grad_output", grad_output, *output.shape)
    check_same_dtype(_NAME, "grad_output", grad_output, "input", input)
    return TensorSpec(offset.shape, offset.dtype)


def _check_moves(offset: Tensor | None, shape: tuple[int, ...], sampling_ratio: int, gamma: float) -> None:
    check_sampling_ratio(_NAME, sampling_ratio)
    if not -3e38 < gamma < 3e38:
        raise ValueError(f"{_NAME}: gamma must be finite in float32, got {gamma}")
    if offset is not None:
        check_shape(_NAME, "offset", offset, *shape)
        check_float(_NAME, "offset", offset)


@deform_roi_pool.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients, boxes, settings = {}, (call.rois, call.offset), (call.spatial_scale, call.sampling_ratio, call.gamma)
    if "input" in call.needs:
        gradients["input"] = deform_roi_pool_backward(grad, *boxes, *map_arguments(call.input), *settings)
    if "offset" in call.needs:
        gradients["offset"] = deform_roi_pool_backward_offset(grad, call.input, *boxes, *settings)
    return gradients


@deform_roi_pool_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients, boxes, settings = {}, (call.rois, call.offset), (call.spatial_scale, call.sampling_ratio, call.gamma)
    if "grad_output" in call.needs:
        gradients["grad_output"] = deform_roi_pool(grad, *boxes, bins_of(call), *settings)
    if "offset" in call.needs:
        gradients["offset"] = deform_roi_pool_backward_offset(call.grad_output, grad, *boxes, *settings)
    return gradients
