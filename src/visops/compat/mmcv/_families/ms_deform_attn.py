from torch import Tensor

from ...._ops.ms_deform_attn import op
from ...._runtime.dispatch.precision import call_as_given
from ..._buffers import add


def ms_deform_attn_forward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    levels = value_spatial_shapes, value_level_start_index
    return call_as_given(op.ms_deform_attn, value, *levels, sampling_locations, attention_weights)


def ms_deform_attn_backward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    grad_output: Tensor,
    grad_value: Tensor,
    grad_sampling_loc: Tensor,
    grad_attn_weight: Tensor,
    im2col_step: int,
) -> None:
    operands = value, value_spatial_shapes, value_level_start_index, sampling_locations, attention_weights
    add(op.ms_deform_attn_backward, [grad_value, grad_sampling_loc, grad_attn_weight], grad_output, *operands)
