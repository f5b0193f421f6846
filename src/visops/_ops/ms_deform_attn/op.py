from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.multilinear import add_terms, declare_linear
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec
from .levels import check_levels

_NAME = "ms_deform_attn"


@operator(
    constants=["shapes", "starts"],
    linear_in=["value", "weights"],
    autocast=["value"],
    check_values=lambda op, call: check_levels(call.value, call.shapes, call.starts),
    folds=[
        dict.fromkeys(["locations", "weights", "output"], 1),
        dict.fromkeys(["value", "locations", "weights", "output"], 0),
    ],
)
def ms_deform_attn(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> TensorSpec:
    """`shapes` and `starts` are int64. `locations` and `weights` share a dtype, which may differ from `value`'s."""
    check_shape(_NAME, "value", value, "B", "S", "heads", "D")
    check_float(_NAME, "value", value)
    batch, _, heads, channels = value.shape
    check_shape(_NAME, "value_spatial_shapes", shapes, "levels", 2)
    check_shape(_NAME, "value_level_start_index", starts, shapes.shape[0])
    for name, tensor in (("value_spatial_shapes", shapes), ("value_level_start_index", starts)):
        if tensor.dtype != torch.int64:
            raise TypeError(f"{_NAME}: {name} must be torch.int64, got {tensor.dtype}")
    check_shape(_NAME, "sampling_locations", locations, batch, "Q", heads, shapes.shape[0], "points", 2)
    check_float(_NAME, "sampling_locations", locations)
    check_shape(_NAME, "attention_weights", weights, *locations.shape[:5])
    check_same_dtype(_NAME, "attention_weights", weights, "sampling_locations", locations)
    return TensorSpec((batch, locations.shape[1], heads * channels), value.dtype)


ms_deform_attn_backward = gradient_operator(ms_deform_attn, "value", "locations", "weights")


def _gradients(call: Call, needs: set[str], grad: Tensor, value: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """The needed gradients of the attention over this value and these weights, at the call's locations."""
    operands, gradients = (value, call.shapes, call.starts, call.locations, weights), {}
    if "grad_output" in needs:
        gradients["grad_output"] = ms_deform_attn(*operands)
    if needs - {"grad_output"}:
        gradients["value"], gradients["locations"], gradients["weights"] = ms_deform_attn_backward(grad, *operands)
    return {name: gradient for name, gradient in gradients.items() if name in needs}


@ms_deform_attn_backward.derivatives.backward
def _(call: Call, value: Tensor | None, locations: Tensor | None, weights: Tensor | None) -> dict[str, Any]:
    if locations is not None:
        raise NotImplementedError(f"{_NAME}: the gradient of sampling_locations cannot be differentiated again")
    # Attention is linear in the value and in the weights, so an incoming gradient takes its operand's place.
    terms = []
    if value is not None:
        terms.append(_gradients(call, call.needs - {"value"}, call.grad_output, value, call.weights))
    if weights is not None:
        terms.append(_gradients(call, call.needs - {"weights"}, call.grad_output, call.value, weights))
    return add_terms(terms, call.needs)


declare_linear(ms_deform_attn_backward, grad_output=None, value="grad_value", weights="grad_weights")
