from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_shape
from ..._runtime.dispatch.gradients import gradient_operator
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype
from . import reference
from .targets import check_targets, divisor

_NAME = "sigmoid_focal_loss"


@operator(constants=["target"], check_values=lambda op, call: check_targets(call.target, call.input.shape[1]))
def sigmoid_focal_loss(
    input: Tensor, target: Tensor, weight: Tensor | None, gamma: float, alpha: float, reduction: str
) -> TensorSpec:
    check_shape(_NAME, "input", input, "N", "C")
    check_float(_NAME, "input", input)
    check_shape(_NAME, "target", target, input.shape[0])
    if target.dtype != torch.int64:
        raise TypeError(f"{_NAME}: target must be int64, got {target.dtype}")
    if weight is not None:
        check_shape(_NAME, "weight", weight, input.shape[1])
        check_float(_NAME, "weight", weight)
    if not 0 <= gamma < torch.inf:
        raise ValueError(f"{_NAME}: gamma must be finite and at least 0, got {gamma}")
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"{_NAME}: reduction must be 'none', 'sum' or 'mean', got {reduction!r}")
    return TensorSpec(input.shape if reduction == "none" else (), input.dtype)


# With "sum" and a grad_output of 1, this is each element's own derivative.
sigmoid_focal_loss_backward = gradient_operator(sigmoid_focal_loss, "input")


def _slopes(call: Call, factor: Tensor) -> Tensor:
    """Each element's derivative in its logit, times its factor."""
    return sigmoid_focal_loss_backward(factor, call.input, call.target, call.weight, call.gamma, call.alpha, "none")


def _unweighted_losses(call: Call) -> Tensor:
    losses = sigmoid_focal_loss(call.input, call.target, None, call.gamma, call.alpha, "none")
    return losses.to(sum_dtype(losses.dtype))


def _curvatures(call: Call, direction: Tensor) -> Tensor:
    curvatures = reference.curvatures(call.input, call.target, call.weight, call.gamma, call.alpha)
    return (curvatures * direction * call.grad_output / divisor(call.input, call.reduction)).to(call.input.dtype)


def _weight_gradient(call: Call, terms: Tensor) -> Tensor:
    per_row = terms.sum(1, keepdim=True, dtype=sum_dtype(terms.dtype)) / divisor(call.input, call.reduction)
    return per_row.where(reference.positives(call.input, call.target), 0).sum(0).to(call.weight.dtype)


@sigmoid_focal_loss.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients: dict[str, Any] = {}
    if "input" in call.needs:
        settings = call.gamma, call.alpha, call.reduction
        gradients["input"] = sigmoid_focal_loss_backward(grad, call.input, call.target, call.weight, *settings)
    if "weight" in call.needs:
        gradients["weight"] = _weight_gradient(call, _unweighted_losses(call) * grad)
    return gradients


@sigmoid_focal_loss.derivatives.tangent("input")
def _(call: Call, input: Tensor) -> Tensor:
    return reference.reduced(_slopes(call, input), call.reduction)


@sigmoid_focal_loss_backward.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    gradients = {}
    if "grad_output" in call.needs:
        gradients["grad_output"] = reference.reduced(_slopes(call, grad), call.reduction)
    if "input" in call.needs:
        gradients["input"] = _curvatures(call, grad)
    if "weight" in call.needs:
        slopes = sigmoid_focal_loss_backward(grad, call.input, call.target, None, call.gamma, call.alpha, "none")
        gradients["weight"] = _weight_gradient(call, slopes * call.grad_output)
    return gradients


@sigmoid_focal_loss_backward.derivatives.tangent("grad_output", "input")
def _(call: Call, grad_output: Tensor | None = None, input: Tensor | None = None) -> Tensor:
    terms = [] if input is None else [_curvatures(call, input)]
    if grad_output is not None:
        settings = call.gamma, call.alpha, call.reduction
        terms.append(sigmoid_focal_loss_backward(grad_output, call.input, call.target, call.weight, *settings))
    return sum(terms[1:], terms[0])
