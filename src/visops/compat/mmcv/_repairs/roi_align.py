from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ...._ops.roi_align import op
from ...._runtime.checks import as_float, as_int, as_pair
from ...._runtime.dispatch.onnx import refuse_torchscript_exporter
from .._rerouting import methods, set_methods

_NAME = "roi_align"
# From this opset on, the RoiAlign node aligns boxes itself unless it is told not to.
_ALIGNING_OPSET = 16


def _function(module: ModuleType) -> None:
    """Max mode rounds its winners to the features' dtype. From opset 16, ONNX boxes shift. It clears its output."""
    function = module.RoIAlignFunction
    average, average_backward = methods(op.roi_align, _operands, input=0)
    largest, largest_backward = methods(op.roi_align_max, _operands, input=0)

    def forward(
        ctx: Any,
        input: Tensor,
        rois: Tensor,
        output_size: Any,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        pool_mode: str = "avg",
        aligned: bool = True,
    ) -> Tensor:
        if pool_mode not in ("avg", "max"):
            raise ValueError(f"{_NAME}: pool_mode must be 'avg' or 'max', got {pool_mode!r}")
        ctx.takes_largest = pool_mode == "max"
        arguments = input, rois, output_size, spatial_scale, sampling_ratio
        if not ctx.takes_largest:
            return average(ctx, *arguments, aligned)
        # The node's max mode is another function.
        refuse_torchscript_exporter(_NAME)
        return largest(ctx, *arguments, aligned)

    def backward(ctx: Any, grad: Tensor) -> Any:
        return largest_backward(ctx, grad) if ctx.takes_largest else average_backward(ctx, grad)

    set_methods(function, forward, backward)
    function.symbolic = staticmethod(_node)


def _operands(
    input: Tensor, rois: Tensor, output_size: Any, scale: float, ratio: int, aligned: bool
) -> tuple[Any, ...]:
    bins = as_pair(_NAME, "output_size", output_size)
    settings = as_float(_NAME, "spatial_scale", scale), as_int(_NAME, "sampling_ratio", ratio), bool(aligned)
    return input, rois, bins, *settings


def _node(
    g: Any,
    input: Any,
    rois: Any,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Any:
    images, corners = (
        g.op("Gather", rois, g.op("Constant", value_t=torch.tensor(columns)), axis_i=1) for columns in (0, [1, 2, 3, 4])
    )
    height, width = as_pair(_NAME, "output_size", output_size)
    alignment = {"coordinate_transformation_mode_s": "half_pixel" if aligned else "output_half_pixel"}
    if g.opset < _ALIGNING_OPSET:
        shift = torch.tensor(0.5 / spatial_scale if aligned else 0.0)
        corners, alignment = g.op("Sub", corners, g.op("Constant", value_t=shift)), {}
    return g.op(
        "RoiAlign",
        input,
        corners,
        g.op("Cast", images, to_i=torch.onnx.TensorProtoDataType.INT64),
        output_height_i=height,
        output_width_i=width,
        sampling_ratio_i=max(sampling_ratio, 0),
        spatial_scale_f=spatial_scale,
        **alignment,
    )


REPAIRS = {"RoIAlignFunction": _function}
