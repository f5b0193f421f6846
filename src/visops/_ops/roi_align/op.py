from typing import Any

from torch import Tensor

from ..._engines.roi.boxes import (
    POOLING_TRAITS,
    TRANSPOSE_TRAITS,
    across_images,
    check_sampling_ratio,
    images_of,
    map_arguments,
    map_gradient_spec,
    pooled_spec,
)
from ..._engines.roi.rules import declare_transposes
from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, ThreeSizes
from ..._runtime.memory import TensorSpec, geometry_dtype
from . import reference


@operator(**POOLING_TRAITS)
def roi_align(
    input: Tensor, rois: Tensor, output_size: Pair, spatial_scale: float, sampling_ratio: int, aligned: bool
) -> TensorSpec:
    check_sampling_ratio("roi_align", sampling_ratio)
    return pooled_spec("roi_align", input, rois, output_size, spatial_scale)


@operator(**TRANSPOSE_TRAITS)
def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    map_size: ThreeSizes,
    channels_last: bool,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> TensorSpec:
    check_sampling_ratio("roi_align", sampling_ratio)
    return map_gradient_spec("roi_align", grad_output, rois, map_size, channels_last, spatial_scale)


@operator(
    "output",
    "winner_y",
    "winner_x",
    saves=["rois", "winner_y", "winner_x"],
    detached=["rois"],
    constants=["winner_y", "winner_x"],
    autocast=["input"],
    folds=[
        {"input": 1, "output": 1, "winner_y": 1, "winner_x": 1},
        {"rois": 0, "output": 0, "winner_y": 0, "winner_x": 0},
        across_images("input", "output", "winner_y", "winner_x"),
    ],
    check_values=images_of("input"),
)
def roi_align_max(
    input: Tensor, rois: Tensor, output_size: Pair, spatial_scale: float, sampling_ratio: int, aligned: bool
) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
    """The winners are the largest sample's coordinates before clamping: the first NaN, or else the first largest.

    (-1, -1) means that there is none, so a sample at that very point is stored as (-1, 0), which reads the same pixel.
    """
    output = roi_align.describe(input, rois, output_size, spatial_scale, sampling_ratio, aligned)
    winners = output._replace(dtype=geometry_dtype(input, rois))
    return output, winners, winners


@operator(
    saves=["rois", "winner_y", "winner_x"],
    detached=["rois"],
    constants=["winner_y", "winner_x"],
    linear_in=["grad_output"],
    folds=[
        {"grad_output": 1, "winner_y": 1, "winner_x": 1, "output": 1},
        across_images("map_size", "grad_output", "winner_y", "winner_x", "output"),
    ],
    check_values=images_of("map_size"),
)
def roi_align_max_backward(
    grad_output: Tensor, rois: Tensor, winner_y: Tensor, winner_x: Tensor, map_size: ThreeSizes, channels_last: bool
) -> TensorSpec:
    spec = map_gradient_spec("roi_align", grad_output, rois, map_size, channels_last)
    check_shape("roi_align", "argmax_y", winner_y, *grad_output.shape)
    check_shape("roi_align", "argmax_x", winner_x, *grad_output.shape)
    check_float("roi_align", "argmax_y", winner_y)
    check_same_dtype("roi_align", "argmax_x", winner_x, "argmax_y", winner_y)
    return spec


declare_transposes(roi_align, roi_align_backward)


@roi_align_max.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    grad_input = roi_align_max_backward(grad, call.rois, call.winner_y, call.winner_x, *map_arguments(call.input))
    return {"input": grad_input}


@roi_align_max.derivatives.tangent("input")
def _(call: Call, input: Tensor) -> tuple[Tensor, None, None]:
    return reference.read_winners(input, call.rois, call.winner_y, call.winner_x), None, None


@roi_align_max_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": reference.read_winners(grad, call.rois, call.winner_y, call.winner_x)}
