from typing import Any

from torch import Tensor

from ..._engines.roi.boxes import across_images, bins_of, images_of, map_arguments, map_gradient_spec, pooled_spec
from ..._runtime.checks import check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, ThreeSizes
from ..._runtime.memory import TensorSpec


@operator(
    saves=["features", "rois"],
    linear_in=["features"],
    autocast=["features"],
    folds=[{"features": 1, "output": 1}, {"rois": 0, "output": 0}, across_images("features", "output")],
    check_values=images_of("features"),
)
def prroi_pool(features: Tensor, rois: Tensor, output_size: Pair, spatial_scale: float) -> TensorSpec:
    return pooled_spec("prroi_pool", features, rois, output_size, spatial_scale)


@operator(
    saves=["grad_output", "rois"],
    linear_in=["grad_output"],
    folds=[{"grad_output": 1, "output": 1}, across_images("map_size", "grad_output", "output")],
    check_values=images_of("map_size"),
)
def prroi_pool_backward(
    grad_output: Tensor, rois: Tensor, map_size: ThreeSizes, channels_last: bool, spatial_scale: float
) -> TensorSpec:
    return map_gradient_spec("prroi_pool", grad_output, rois, map_size, channels_last, spatial_scale)


@operator(
    linear_in=["grad_output", "features"],
    folds=[{"grad_output": 0, "rois": 0, "output": 0}, across_images("features", "grad_output", "output")],
)
def prroi_pool_backward_rois(grad_output: Tensor, features: Tensor, rois: Tensor, spatial_scale: float) -> TensorSpec:
    check_shape("prroi_pool", "grad_output", grad_output, "K", "C", "Ph", "Pw")
    output = pooled_spec("prroi_pool", features, rois, grad_output.shape[2:], spatial_scale)
    check_shape("prroi_pool", "grad_output", grad_output, *output.shape)
    check_same_dtype("prroi_pool", "grad_output", grad_output, "features", features)
    return TensorSpec(rois.shape, rois.dtype)


@prroi_pool.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients = {}
    if "features" in call.needs:
        gradients["features"] = prroi_pool_backward(grad, call.rois, *map_arguments(call.features), call.spatial_scale)
    if "rois" in call.needs:
        gradients["rois"] = prroi_pool_backward_rois(grad, call.features, call.rois, call.spatial_scale)
    return gradients


@prroi_pool_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients = {}
    if "grad_output" in call.needs:
        gradients["grad_output"] = prroi_pool(grad, call.rois, bins_of(call), call.spatial_scale)
    if "rois" in call.needs:
        gradients["rois"] = prroi_pool_backward_rois(call.grad_output, grad, call.rois, call.spatial_scale)
    return gradients
