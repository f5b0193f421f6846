"""Deformable DETR's ``MultiScaleDeformableAttention``, and Grounding DINO's copy of it, ``groundingdino._C``."""

from types import ModuleType

from torch import Tensor

from ..._ops.ms_deform_attn import api, op
from ..._runtime.dispatch.precision import call_as_given


def fill(extension: ModuleType) -> None:
    vars(extension).update(ms_deform_attn_forward=forward, ms_deform_attn_backward=backward)


def forward(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, step: int) -> Tensor:
    return call_as_given(api.ms_deform_attn, value, shapes, starts, locations, weights)


def backward(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, grad_output: Tensor, step: int
) -> list[Tensor]:
    gradients = op.ms_deform_attn_backward(grad_output, *api.operands(value, shapes, starts, locations, weights))
    return [gradient.to(input.dtype) for gradient, input in zip(gradients, (value, locations, weights), strict=True)]
