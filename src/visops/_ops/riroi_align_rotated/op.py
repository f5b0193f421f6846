from collections.abc import Sequence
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

_NAME = "riroi_align_rotated"


@operator(fixed={"aligned": False}, **POOLING_TRAITS)
def riroi_align_rotated(
    input: Tensor,
    rois: Tensor,
    output_size: Pair,
    spatial_scale: float,
    sampling_ratio: int,
    orientations: int,
    clockwise: bool,
) -> TensorSpec:
    spec = pooled_spec(_NAME, input, rois, output_size, spatial_scale, ROTATED)
    _check(spec.shape, sampling_ratio, orientations)
    return spec


@operator(fixed={"aligned": False}, **TRANSPOSE_TRAITS)
def riroi_align_rotated_backward(
    grad_output: Tensor,
    rois: Tensor,
    map_size: ThreeSizes,
    channels_last: bool,
    spatial_scale: float,
    sampling_ratio: int,
    orientations: int,
    clockwise: bool,
) -> TensorSpec:
    spec = map_gradient_spec(_NAME, grad_output, rois, map_size, channels_last, spatial_scale, ROTATED)
    _check(grad_output.shape, sampling_ratio, orientations)
    return spec


@riroi_align_rotated.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"input": riroi_align_rotated_backward(grad, call.rois, *map_arguments(call.input), *_settings(call))}


@riroi_align_rotated_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": riroi_align_rotated(grad, call.rois, bins_of(call), *_settings(call))}


def _settings(call: Call) -> tuple[Any, ...]:
    return call.spatial_scale, call.sampling_ratio, call.orientations, call.clockwise


def _check(pooled: Sequence[int], sampling_ratio: int, orientations: int) -> None:
    check_samples(_NAME, pooled[2:], sampling_ratio)
    if orientations < 1 or pooled[1] % orientations:
        raise ValueError(f"{_NAME}: num_orientations must divide the {pooled[1]} channels, got {orientations}")
