from types import ModuleType
from typing import Any

from torch import Tensor

from ...._ops.roi_pool import op
from ...._runtime.checks import as_float, as_pair
from ...._runtime.dispatch.onnx import refuse_torchscript_exporter
from .._rerouting import methods, set_methods

_NAME = "roi_pool"


def _function(module: ModuleType) -> None:
    """It clears buffers that are then overwritten, and keeps its winners when no gradient is wanted."""
    with_argmax, from_argmax = methods(op.roi_pool, _operands, input=0)
    values_only, by_pooling_again = methods(op.roi_pool_values, _operands, input=0)

    def forward(ctx: Any, input: Tensor, rois: Tensor, output_size: Any, spatial_scale: float = 1.0) -> Tensor:
        # mmcv's ONNX rule is the MaxRoiPool node, whose bins are Caffe's.
        refuse_torchscript_exporter(_NAME)
        ctx.has_argmax = getattr(input, "requires_grad", False)
        return (with_argmax if ctx.has_argmax else values_only)(ctx, input, rois, output_size, spatial_scale)

    def backward(ctx: Any, grad: Tensor) -> Any:
        return from_argmax(ctx, grad) if ctx.has_argmax else by_pooling_again(ctx, grad)

    set_methods(module.RoIPoolFunction, forward, backward)


def _operands(input: Tensor, rois: Tensor, output_size: Any, scale: float) -> tuple[Any, ...]:
    return input, rois, as_pair(_NAME, "output_size", output_size), as_float(_NAME, "spatial_scale", scale), False


REPAIRS = {"RoIPoolFunction": _function}
