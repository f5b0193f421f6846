import functools
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ...._ops.ms_deform_attn import api, op
from ...._runtime.dispatch.precision import call_as_given
from ...._runtime.memory import sum_dtype
from ..._attention import levels
from .._rerouting import reroute

# Among the arguments of the layer's forward.
_REFERENCE_POINTS = 6


def _function(module: ModuleType) -> None:
    """It rounds the locations to the dtype of `value`, which in bfloat16 moves them by a third of a pixel."""
    reroute(module.MultiScaleDeformableAttnFunction, op.ms_deform_attn, api.operands, value=0, locations=3, weights=4)


def _cpu_function(module: ModuleType) -> None:
    """The layer calls this on the CPU, in place of any kernel."""
    original = module.multi_scale_deformable_attn_pytorch

    @functools.wraps(original)
    def attend(
        value: Tensor, value_spatial_shapes: Any, sampling_locations: Tensor, attention_weights: Tensor
    ) -> Tensor:
        if torch.jit.is_tracing():
            # People trace it to get PyTorch's own operators, which run without Python and export to ONNX.
            dtype = sum_dtype(torch.promote_types(value.dtype, sampling_locations.dtype))
            points = sampling_locations.to(dtype), attention_weights.to(dtype)
            return original(value.to(dtype), value_spatial_shapes, *points).to(value.dtype)
        shapes, starts = levels(value, value_spatial_shapes)
        return call_as_given(api.ms_deform_attn, value, shapes, starts, sampling_locations, attention_weights)

    module.multi_scale_deformable_attn_pytorch = attend  # type: ignore[attr-defined]


def _layer(module: ModuleType) -> None:
    """It adds the offsets to half-precision reference points in half precision."""
    original = module.MultiScaleDeformableAttention.forward

    @functools.wraps(original)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        if len(args) > _REFERENCE_POINTS:
            args = (*args[:_REFERENCE_POINTS], _widened(args[_REFERENCE_POINTS]), *args[_REFERENCE_POINTS + 1 :])
        elif "reference_points" in kwargs:
            kwargs["reference_points"] = _widened(kwargs["reference_points"])
        return original(self, *args, **kwargs)

    module.MultiScaleDeformableAttention.forward = forward


def _widened(points: Any) -> Any:
    return points.to(sum_dtype(points.dtype)) if isinstance(points, Tensor) else points


REPAIRS = {
    "MultiScaleDeformableAttnFunction": _function,
    "multi_scale_deformable_attn_pytorch": _cpu_function,
    "MultiScaleDeformableAttention": _layer,
}
