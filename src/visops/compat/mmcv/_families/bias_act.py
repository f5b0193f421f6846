"""With `grad` 1 or 2, `input` is an incoming gradient, and the result is its product with that derivative."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...._ops import bias_act as family
from ...._runtime.checks import check_range, check_shape, check_tensor
from ..._buffers import unless_empty

_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.0507009873554805 * 1.6732632423543772
# The first and second derivative, from the activation's value and its slope.
_DERIVATIVES: dict[str, Callable[[Tensor, float], tuple[Tensor, Tensor | int]]] = {
    "relu": lambda h, _: ((h > 0).to(h.dtype), 0),
    "lrelu": lambda h, slope: (torch.ones_like(h).where(h > 0, slope), 0),
    "tanh": lambda h, _: (1 - h * h, -2 * h * (1 - h * h)),
    "sigmoid": lambda h, _: (h * (1 - h), h * (1 - h) * (1 - 2 * h)),
    "elu": lambda h, _: ((h + 1).where(h < 0, 1), (h + 1).where(h < 0, 0)),
    "selu": lambda h, _: ((h + _SELU_FLOOR).where(h < 0, _SELU_SCALE), (h + _SELU_FLOOR).where(h < 0, 0)),
    "softplus": lambda h, _: (-(-h).expm1(), -(-h).expm1() * (-h).exp()),
}


def bias_act(
    input: Tensor,
    bias: Tensor,
    xref: Tensor,
    yref: Tensor,
    dy: Tensor,
    grad: int,
    dim: int,
    act: int,
    alpha: float,
    gain: float,
    clamp: float,
) -> Tensor:
    """`xref` and `yref` are the forward's input and output, and `dy` its incoming gradient. Absent ones are empty."""
    name = _activation("bias_act", act, grad)
    offset = unless_empty("bias_act", "bias", bias)
    if grad == 0:
        result = family.bias_act(input, offset, dim, name, alpha, gain, clamp if clamp >= 0 else None)
        return result.clone() if result is input else result
    first: Tensor | int = 1
    second: Tensor | int = 0
    if name == "swish":
        z = family.add_bias("bias_act", _like(input, "xref", xref), offset, dim)
        share = z.sigmoid()
        yref, bend = gain * z * share, share * (1 - share)
        first, second = share + z * bend, bend * (2 + z * (1 - 2 * share))
    elif name != "linear":
        first, second = _DERIVATIVES[name](_like(input, "yref", yref) * (1 / gain if gain else 0), alpha)
    result = input * gain * (first if grad == 1 else second * _like(input, "dy", dy))
    return result.where(_like(input, "yref", yref).abs() < clamp, 0) if clamp >= 0 and yref.numel() else result


def fused_bias_leakyrelu(
    input: Tensor, bias: Tensor, refer: Tensor, act: int, grad: int, alpha: float, scale: float
) -> Tensor:
    """`refer` is the forward's output. The bias is added whatever `grad` is."""
    op = "fused_bias_leakyrelu"
    name, offset = _activation(op, act, grad), unless_empty(op, "bias", bias)
    if name not in ("linear", "lrelu"):
        raise ValueError(f"{op}: act must be 1 or 3, got {act}")
    check_tensor(op, "input", input)
    slope = alpha if name == "lrelu" else 1
    if grad == 0:
        return family.fused_bias_leakyrelu(input, offset, slope, scale).contiguous()
    if grad == 2:
        return input.new_zeros(input.shape)
    z = family.add_bias(op, input, offset, 1) * scale
    if unless_empty(op, "refer", refer) is None:
        return (z * slope).contiguous()
    return z.where(_like(input, "refer", refer) > 0, z * slope).contiguous()


def _activation(op: str, code: int, grad: int) -> str:
    check_range(op, "act", code, 1, len(family.ACTIVATIONS))
    check_range(op, "grad", grad, 0, 2)
    return list(family.ACTIVATIONS)[code - 1]


def _like(input: Tensor, name: str, tensor: Tensor) -> Tensor:
    check_tensor("bias_act", name, tensor)
    check_shape("bias_act", name, tensor, *input.shape)
    return tensor
