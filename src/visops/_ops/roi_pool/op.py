from typing import Any

import torch
from torch import Tensor

from ..._engines.roi.boxes import across_images, images_of, map_arguments, map_gradient_spec, pooled_spec
from ..._runtime.checks import check_indices, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, ThreeSizes
from ..._runtime.memory import TensorSpec
from . import reference


@operator(
    "output",
    "argmax",
    saves=["rois", "argmax"],
    constants=["rois", "argmax"],
    autocast=["input"],
    folds=[
        {"input": 1, "output": 1, "argmax": 1},
        {"rois": 0, "output": 0, "argmax": 0},
        across_images("input", "output", "argmax"),
    ],
    check_values=images_of("input"),
)
def roi_pool(
    input: Tensor, rois: Tensor, output_size: Pair, spatial_scale: float, caffe_bins: bool
) -> tuple[TensorSpec, TensorSpec]:
    """`argmax` is ``row * W + column`` of a bin's first NaN, or else its first largest pixel, and -1 if it has none."""
    output = pooled_spec("roi_pool", input, rois, output_size, spatial_scale)
    pixels = input.shape[2] * input.shape[3]
    # Comparing a symbolic size would limit an exported program's range of map sizes.
    wide = isinstance(pixels, int) and pixels > torch.iinfo(torch.int32).max
    return output, output._replace(dtype=torch.int64 if wide else torch.int32)


@operator(
    saves=["input", "rois"],
    constants=["rois"],
    autocast=["input"],
    folds=[{"input": 1, "output": 1}, {"rois": 0, "output": 0}, across_images("input", "output")],
    check_values=images_of("input"),
)
def roi_pool_values(
    input: Tensor, rois: Tensor, output_size: Pair, spatial_scale: float, caffe_bins: bool
) -> TensorSpec:
    """For calls that expect no gradient. If one is asked for after all, as of an exported program, it pools again."""
    return pooled_spec("roi_pool", input, rois, output_size, spatial_scale)


@operator(
    saves=["rois", "argmax"],
    constants=["rois", "argmax"],
    linear_in=["grad_output"],
    folds=[{"grad_output": 1, "argmax": 1, "output": 1}, across_images("map_size", "grad_output", "argmax", "output")],
    check_values=images_of("map_size"),
)
def roi_pool_backward(
    grad_output: Tensor, rois: Tensor, argmax: Tensor, map_size: ThreeSizes, channels_last: bool
) -> TensorSpec:
    """An `argmax` outside the map raises on the CPU, and adds nothing on a GPU. That of a NaN box is not read."""
    spec = map_gradient_spec("roi_pool", grad_output, rois, map_size, channels_last)
    check_shape("roi_pool", "argmax", argmax, *grad_output.shape)
    check_indices("roi_pool", "argmax", argmax)
    return spec


@roi_pool.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"input": roi_pool_backward(grad, call.rois, call.argmax, *map_arguments(call.input))}


@roi_pool.derivatives.tangent("input")
def _(call: Call, input: Tensor) -> tuple[Tensor, None]:
    return reference.read_argmax(input, call.rois, call.argmax), None


@roi_pool_values.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"input": roi_pool_backward(grad, call.rois, _argmax(call), *map_arguments(call.input))}


@roi_pool_values.derivatives.tangent("input")
def _(call: Call, input: Tensor) -> Tensor:
    return reference.read_argmax(input, call.rois, _argmax(call))


def _argmax(call: Call) -> Tensor:
    return roi_pool(call.input.detach(), call.rois, call.output_size, call.spatial_scale, call.caffe_bins)[1]


@roi_pool_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"grad_output": reference.read_argmax(grad, call.rois, call.argmax)}
