import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._runtime.checks import as_float, as_int, check_float, check_range, check_shape, check_tensor
from .._runtime.dispatch.eager import is_plain


class Activation(NamedTuple):
    # Of a tensor, the slope, and whether the tensor may be overwritten.
    function: Callable[[Tensor, float, bool], Tensor]
    gain: float = 1.0


ACTIVATIONS = {
    "linear": Activation(lambda z, slope, owned: z),
    "relu": Activation(lambda z, slope, owned: functional.relu(z, owned), math.sqrt(2)),
    # With a negative slope, autograd cannot tell the branch from the result.
    "lrelu": Activation(lambda z, slope, owned: functional.leaky_relu(z, slope, owned and slope >= 0), math.sqrt(2)),
    "tanh": Activation(lambda z, slope, owned: z.tanh_() if owned else z.tanh()),
    "sigmoid": Activation(lambda z, slope, owned: z.sigmoid_() if owned else z.sigmoid()),
    "elu": Activation(lambda z, slope, owned: functional.elu(z, inplace=owned)),
    "selu": Activation(lambda z, slope, owned: functional.selu(z, owned)),
    # At PyTorch's own threshold, float64 would have a step of 2e-9.
    "softplus": Activation(lambda z, slope, owned: functional.softplus(z, threshold=40)),
    "swish": Activation(lambda z, slope, owned: functional.silu(z), math.sqrt(2)),
}


def bias_act(
    input: Tensor,
    bias: Tensor | None = None,
    dim: int = 1,
    act: str = "linear",
    alpha: float | None = None,
    gain: float | None = None,
    clamp: float | None = None,
    use_custom_op: bool = True,
) -> Tensor:
    """``clip(gain * act(input + bias), -clamp, clamp)`` (StyleGAN). NaN stays NaN, and second derivatives work.

    Args:
        input: Of any shape, such as ``(N, C, H, W)``.
        bias: One value for each index of dimension `dim`. It takes the dtype of `input`.
        dim: The dimension of `bias`.
        act: ``"linear"``, ``"relu"``, ``"lrelu"``, ``"tanh"``, ``"sigmoid"``, ``"elu"``, ``"selu"``, ``"softplus"`` or
            ``"swish"``.
        alpha: The slope of ``"lrelu"`` below 0. The default is 0.2.
        gain: The default is the root of 2 for ``"relu"``, ``"lrelu"`` and ``"swish"``, and otherwise 1.
        clamp: The largest magnitude, if any.
        use_custom_op: Has no effect.

    Returns:
        A tensor like `input`, or `input` itself if there is nothing to do.
    """
    if not isinstance(act, str) or act not in ACTIVATIONS:
        raise ValueError(f"bias_act: act must be one of {', '.join(ACTIVATIONS)}, got {act!r}")
    slope = 0.2 if alpha is None else _finite("bias_act", "alpha", alpha)
    gain = ACTIVATIONS[act].gain if gain is None else _finite("bias_act", "gain", gain)
    result = _activate("bias_act", input, bias, as_int("bias_act", "dim", dim), act, slope, gain)
    return clip("bias_act", result, clamp, owned=result is not input)


def fused_bias_leakyrelu(
    input: Tensor, bias: Tensor | None, negative_slope: float = 0.2, scale: float = 2**0.5
) -> Tensor:
    """``scale * leaky_relu(input + bias, negative_slope)`` (StyleGAN2). The derivative at 0 is that of the left side.

    Args:
        input: ``(N, C, ...)``.
        bias: ``(C,)``. It takes the dtype of `input`.

    Returns:
        A tensor like `input`.
    """
    name = "fused_bias_leakyrelu"
    settings = _finite(name, "negative_slope", negative_slope), _finite(name, "scale", scale)
    return _activate(name, input, bias, 1, "lrelu", *settings)


class FusedBiasLeakyReLU(nn.Module):
    """`fused_bias_leakyrelu` on ``(N, C, ...)``, with a learned bias that starts at 0."""

    def __init__(self, num_channels: int, negative_slope: float = 0.2, scale: float = 2**0.5) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(num_channels))
        self.negative_slope, self.scale = negative_slope, scale

    def forward(self, input: Tensor) -> Tensor:
        return fused_bias_leakyrelu(input, self.bias, self.negative_slope, self.scale)


def add_bias(op: str, input: Tensor, bias: Tensor | None, dim: int) -> Tensor:
    if bias is None:
        return input
    check_tensor(op, "bias", bias)
    check_float(op, "bias", bias)
    if not -input.dim() <= dim < input.dim():
        raise ValueError(f"{op}: input must have a dimension {dim} for bias, got shape {tuple(input.shape)}")
    check_shape(op, "bias", bias, input.shape[dim])
    return input + bias.to(input.dtype).view(bias.shape[0], *[1] * (input.dim() - 1 - dim % input.dim()))


def clip(op: str, values: Tensor, clamp: float | None, owned: bool = True) -> Tensor:
    if clamp is None:
        return values
    clamp = as_float(op, "clamp", clamp)
    check_range(op, "clamp", clamp, 0, math.inf)
    if clamp > torch.finfo(values.dtype).max:
        return values
    return functional.hardtanh(values, -clamp, clamp, owned and _is_unwatched(values))


def _activate(op: str, input: Tensor, bias: Tensor | None, dim: int, act: str, slope: float, gain: float) -> Tensor:
    """Each step overwrites the one before where autograd allows, since fresh memory costs more than the arithmetic."""
    check_tensor(op, "input", input)
    check_float(op, "input", input)
    result = ACTIVATIONS[act].function(add_bias(op, input, bias, dim), slope, bias is not None)
    if gain == 1:
        return result
    return result.mul_(gain) if result is not input and _is_unwatched(result) else result * gain


def _is_unwatched(tensor: Tensor) -> bool:
    return is_plain([tensor]) and not tensor.requires_grad


def _finite(op: str, name: str, value: float) -> float:
    value = as_float(op, name, value)
    check_range(op, name, value, -3e38, 3e38)
    return value


def examples(features: Tensor) -> Iterator[partial[Any]]:
    bias = torch.randn(features.shape[1]).to(features.dtype).requires_grad_()
    yield partial(bias_act, features, bias, act="swish")
    yield partial(fused_bias_leakyrelu, features, bias)
