from collections.abc import Sequence

from torch import Tensor

from ..._engines.roi.boxes import (
    POOLING_TRAITS,
    TRANSPOSE_TRAITS,
    map_gradient_spec,
    pooled_spec,
)
from ..._engines.roi.rotated import ROTATED, check_samples
from ..._engines.roi.rules import declare_transposes
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Pair, ThreeSizes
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


declare_transposes(riroi_align_rotated, riroi_align_rotated_backward)


def _check(pooled: Sequence[int], sampling_ratio: int, orientations: int) -> None:
    check_samples(_NAME, pooled[2:], sampling_ratio)
    if orientations < 1 or pooled[1] % orientations:
        raise ValueError(f"{_NAME}: num_orientations must divide the {pooled[1]} channels, got {orientations}")
