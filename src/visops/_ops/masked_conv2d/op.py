from typing import Any

import torch
from torch import Tensor

from ..._engines.convolution.shapes import across_groups, check_groups, check_operands, convolved_size
from ..._runtime.checks import check_float, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Pair, TwoSizes
from ..._runtime.memory import TensorSpec, is_channels_last
from ..._runtime.torch_internals import is_fake

_NAME = "masked_conv2d"


@operator(
    saves=["features", "mask", "weight"],
    constants=["mask"],
    autocast=["features", "weight", "bias"],
    folds=[{"features": 0, "mask": 0, "output": 0}, across_groups(features=1, weight=0, bias=0, output=1)],
)
def masked_conv2d(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
) -> TensorSpec:
    """`mask` is boolean and ``(N, Ho, Wo)``. Values that only unselected positions see never matter, even NaN."""
    check_operands(_NAME, "features", features, weight, bias, groups)
    size = convolved_size(_NAME, features.shape[2:], weight.shape[2:], padding, stride, dilation)
    _check_mask(mask, features.shape[0], size)
    return TensorSpec((features.shape[0], weight.shape[0], *size), features.dtype, is_channels_last(features))


@operator(
    saves=["grad_output", "mask", "weight"],
    constants=["mask"],
    linear_in=["grad_output", "weight"],
    folds=[{"grad_output": 0, "mask": 0, "output": 0}, across_groups(grad_output=1, weight=0, output=1)],
)
def masked_conv2d_backward_input(
    grad_output: Tensor,
    mask: Tensor,
    weight: Tensor,
    input_size: TwoSizes,
    channels_last: bool,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
) -> TensorSpec:
    check_shape(_NAME, "weight", weight, "O", "C / groups", "kh", "kw")
    check_float(_NAME, "weight", weight)
    check_groups(_NAME, weight.shape[1] * groups, weight.shape[0], groups)
    size = convolved_size(_NAME, input_size, weight.shape[2:], padding, stride, dilation)
    check_shape(_NAME, "grad_output", grad_output, "N", weight.shape[0], *size)
    check_same_dtype(_NAME, "grad_output", grad_output, "weight", weight)
    _check_mask(mask, grad_output.shape[0], size)
    return TensorSpec((grad_output.shape[0], weight.shape[1] * groups, *input_size), weight.dtype, channels_last)


@operator(
    "grad_weight",
    "grad_bias",
    saves=["grad_output", "mask", "features"],
    constants=["mask"],
    folds=[across_groups(grad_output=1, features=1, grad_weight=0, grad_bias=0)],
)
def masked_conv2d_backward_weight(
    grad_output: Tensor,
    mask: Tensor,
    features: Tensor,
    kernel_size: TwoSizes,
    padding: Pair,
    stride: Pair,
    dilation: Pair,
    groups: int,
) -> tuple[TensorSpec, TensorSpec]:
    check_shape(_NAME, "features", features, "N", "C", "H", "W")
    check_float(_NAME, "features", features)
    size = convolved_size(_NAME, features.shape[2:], kernel_size, padding, stride, dilation)
    check_shape(_NAME, "grad_output", grad_output, features.shape[0], "O", *size)
    check_same_dtype(_NAME, "grad_output", grad_output, "features", features)
    _check_mask(mask, features.shape[0], size)
    in_channels, out_channels = features.shape[1], grad_output.shape[1]
    check_groups(_NAME, in_channels, out_channels, groups)
    weight_shape = (out_channels, in_channels // groups, *kernel_size)
    return TensorSpec(weight_shape, features.dtype), TensorSpec((out_channels,), features.dtype)


@operator(constants=["mask"], folds=[{"mask": 0, "output": 0}], fallback="reference", waits=True)
def masked_conv2d_anchor(mask: Tensor, output_size: TwoSizes) -> TensorSpec:
    """Crop or extend an input-sized mask. It is an operator so that a compiled graph keeps its check of the data."""
    check_shape(_NAME, "mask", mask, "N or 1", "H", "W")
    return TensorSpec((mask.shape[0], *output_size), torch.bool)


def _check_mask(mask: Tensor, batch: int, size: Pair) -> None:
    if mask.shape != (batch, *size):
        raise ValueError(f"{_NAME}: mask must have shape ({batch} or 1, {size[0]}, {size[1]}), got {tuple(mask.shape)}")
    if mask.dtype != torch.bool:
        raise TypeError(f"{_NAME}: the operator's mask must be boolean, got {mask.dtype}")


def _settings(call: Call) -> tuple[Pair, Pair, Pair, int]:
    return call.padding, call.stride, call.dilation, call.groups


def _input_gradient(call: Call, grad_output: Tensor, weight: Tensor) -> Tensor:
    like = call.features.shape[2:], is_channels_last(call.features)
    return masked_conv2d_backward_input(grad_output, call.mask, weight, *like, *_settings(call))


@masked_conv2d.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients = {}
    if "features" in call.needs:
        gradients["features"] = _input_gradient(call, grad, call.weight)
    if "weight" in call.needs:
        gradients["weight"], grad_bias = masked_conv2d_backward_weight(
            grad, call.mask, call.features, call.weight.shape[2:], *_settings(call)
        )
    elif "bias" in call.needs:
        grad_bias = grad.where(call.mask[:, None], 0).sum(dim=(0, 2, 3))
    return gradients | ({"bias": grad_bias} if "bias" in call.needs else {})


@masked_conv2d.derivatives.tangent("features", "weight", "bias")
def _(call: Call, features: Tensor | None = None, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    terms = [] if bias is None else [bias[:, None, None].where(call.mask[:, None], 0)]
    if features is not None:
        terms.append(masked_conv2d(features, call.mask, call.weight, None, *_settings(call)))
    if weight is not None:
        terms.append(masked_conv2d(call.features, call.mask, weight, None, *_settings(call)))
    return sum(terms[1:], terms[0])


@masked_conv2d_backward_input.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients = {}
    if "grad_output" in call.needs:
        gradients["grad_output"] = masked_conv2d(grad, call.mask, call.weight, None, *_settings(call))
    if "weight" in call.needs:
        gradients["weight"], _ = masked_conv2d_backward_weight(
            call.grad_output, call.mask, grad, call.weight.shape[2:], *_settings(call)
        )
    return gradients


@masked_conv2d_backward_weight.derivatives.backward
def _(call: Call, weight: Tensor | None, bias: Tensor | None) -> dict[str, Any]:
    if weight is None:
        weight = call.features.new_zeros(call.grad_weight.shape)
    gradients = {}
    if "grad_output" in call.needs:
        gradients["grad_output"] = masked_conv2d(call.features, call.mask, weight, bias, *_settings(call))
    if "features" in call.needs:
        gradients["features"] = _input_gradient(call, call.grad_output, weight)
    return gradients


def _operations(mask: Tensor, weight: Tensor) -> int:
    """The work at the selected positions, or at all of them if the mask holds no data."""
    return 2 * weight.numel() * (mask.numel() if mask.is_meta or is_fake(mask) else int(mask.count_nonzero()))


masked_conv2d.flops(lambda call: _operations(call.mask, call.weight))
masked_conv2d_backward_input.flops(lambda call: _operations(call.mask, call.weight))
masked_conv2d_backward_weight.flops(lambda call: _operations(call.mask, call.grad_weight))
