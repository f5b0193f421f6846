from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._engines.roi.boxes import (
    across_images,
    bins_of,
    check_sampling_ratio,
    images_of,
    map_gradient_spec,
    pooled_spec,
)
from ..._runtime.checks import check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, Size, Sizes
from ..._runtime.memory import TensorSpec

_NAME = "multilevel_roi_align"
# The traits that hold whether the levels are given or returned.
_POOLING: dict[str, Any] = {
    "saves": ["rois", "levels"],
    "detached": ["rois"],
    "constants": ["levels"],
    "autocast": ["features"],
    "folds": [
        {"features": 1, "output": 1},
        {"rois": 0, "levels": 0, "output": 0},
        across_images("features", "levels", "output"),
    ],
    "check_values": images_of("features"),
}


@operator(linear_in=["features"], **_POOLING)
def multilevel_roi_align(
    features: list[Tensor],
    rois: Tensor,
    levels: Tensor,
    output_size: Pair,
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
) -> TensorSpec:
    """`levels` holds each box's level. Every back end clamps it to those that exist."""
    output = _pooled_spec(features, rois, output_size, spatial_scales, sampling_ratio)
    _check_levels(rois, levels)
    return output


@operator("output", "levels", known_as=_NAME, **_POOLING)
def multilevel_roi_align_by_size(
    features: list[Tensor],
    rois: Tensor,
    output_size: Pair,
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
    finest_scale: float,
) -> tuple[TensorSpec, TensorSpec]:
    """`multilevel_roi_align` on the levels that the boxes' sizes choose, which it returns too."""
    if not finest_scale > 0:
        raise ValueError(f"{_NAME}: finest_scale must be positive, got {finest_scale}")
    output = _pooled_spec(features, rois, output_size, spatial_scales, sampling_ratio)
    return output, TensorSpec(rois.shape[:1], torch.int64)


@operator(
    saves=["rois", "levels"],
    detached=["rois"],
    constants=["levels"],
    linear_in=["grad_output"],
    folds=[{"grad_output": 1, "output": 1}, across_images("batch", "grad_output", "levels", "output")],
    check_values=images_of("batch"),
)
def multilevel_roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    levels: Tensor,
    batch: Size,
    heights: Sizes,
    widths: Sizes,
    channels_last: Sequence[bool],
    spatial_scales: Sequence[float],
    sampling_ratio: int,
    aligned: bool,
) -> list[TensorSpec]:
    _check_pyramid(len(heights), spatial_scales, sampling_ratio)
    _check_levels(rois, levels)
    return [
        map_gradient_spec(_NAME, grad_output, rois, (batch, height, width), last, scale)
        for height, width, last, scale in zip(heights, widths, channels_last, spatial_scales, strict=True)
    ]


def _pooled_spec(
    features: list[Tensor], rois: Tensor, output_size: Pair, spatial_scales: Sequence[float], sampling_ratio: int
) -> TensorSpec:
    _check_pyramid(len(features), spatial_scales, sampling_ratio)
    specs = [pooled_spec(_NAME, features[i], rois, output_size, scale) for i, scale in enumerate(spatial_scales)]
    for number, level in enumerate(features[1:], 1):
        check_shape(_NAME, f"features[{number}]", level, *features[0].shape[:2], "H", "W")
        check_same_dtype(_NAME, f"features[{number}]", level, "features[0]", features[0])
    return specs[0]


def _check_pyramid(count: int, spatial_scales: Sequence[float], sampling_ratio: int) -> None:
    if count == 0 or len(spatial_scales) != count:
        raise ValueError(f"{_NAME}: spatial_scales must have one entry per level, {count}, got {len(spatial_scales)}")
    check_sampling_ratio(_NAME, sampling_ratio)


def _check_levels(rois: Tensor, levels: Tensor) -> None:
    check_shape(_NAME, "levels", levels, *rois.shape[:1])
    if levels.dtype != torch.int64:
        raise TypeError(f"{_NAME}: levels must be int64, got {levels.dtype}")


def _gradients(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients = multilevel_roi_align_backward(
        grad,
        call.rois,
        call.levels,
        call.features[0].shape[0],
        [level.shape[2] for level in call.features],
        [level.shape[3] for level in call.features],
        [level.channels_last for level in call.features],
        call.spatial_scales,
        call.sampling_ratio,
        call.aligned,
    )
    return {"features": gradients}


multilevel_roi_align.derivatives.backward(_gradients)
multilevel_roi_align_by_size.derivatives.backward(_gradients)


@multilevel_roi_align_by_size.derivatives.tangent("features")
def _(call: Call, features: list[Tensor]) -> tuple[Tensor, None]:
    settings = call.output_size, call.spatial_scales, call.sampling_ratio, call.aligned
    return multilevel_roi_align(features, call.rois, call.levels, *settings), None


@multilevel_roi_align_backward.derivatives.backward
def _(call: Call, *grads: Tensor) -> dict[str, Any]:
    settings = call.spatial_scales, call.sampling_ratio, call.aligned
    grad_output = multilevel_roi_align(list(grads), call.rois, call.levels, bins_of(call), *settings)
    return {"grad_output": grad_output}
