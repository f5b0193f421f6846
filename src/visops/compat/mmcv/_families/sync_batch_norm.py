"""The steps between mmcv's exchanges. Maps are ``(N, C, S)``, statistics float32, and any parameter may be None."""

from typing import Any

import torch
from torch import Tensor

from ...._runtime.checks import check_buffer, check_float, check_shape, check_tensor
from ..._buffers import compute_into

_NAME = "SyncBatchNorm"


def sync_bn_forward_mean(input: Tensor, mean: Tensor) -> None:
    values = _checked(input, mean=mean)
    _put((mean, values.mean((0, 2))))


def sync_bn_forward_var(input: Tensor, mean: Tensor, var: Tensor) -> None:
    values = _checked(input, mean=mean, var=var)
    _put((var, (values - mean[:, None]).square().mean((0, 2))))


def sync_bn_forward_output(
    input: Tensor,
    mean: Tensor,
    var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    norm: Tensor,
    std: Tensor,
    output: Tensor,
    eps: float,
    momentum: Any,
    group_size: int,
) -> None:
    """`momentum` may be a tensor on the device."""
    optional = {"weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    values = _checked(input, mean=mean, var=var, std=std, **{name: t for name, t in optional.items() if t is not None})
    check_buffer(_NAME, "norm", norm, input.shape, torch.float32, input.device)
    check_buffer(_NAME, "output", output, input.shape, input.dtype, input.device)
    deviation, count = (var + eps).sqrt(), input.shape[0] * input.shape[2] * group_size
    normalised = (values - mean[:, None]) / deviation[:, None]
    result = normalised * (1 if weight is None else weight[:, None]) + (0 if bias is None else bias[:, None])
    updates = (running_mean, mean), (running_var, var * (count / (count - 1) if count > 1 else 1))
    running = [(old, old + momentum * (new - old)) for old, new in updates if old is not None]
    _put((std, deviation), (norm, normalised), (output, result), *running)


def sync_bn_backward_param(grad_output: Tensor, norm: Tensor, grad_weight: Tensor, grad_bias: Tensor) -> None:
    grad = _checked(grad_output, grad_weight=grad_weight, grad_bias=grad_bias)
    check_buffer(_NAME, "norm", norm, grad.shape, torch.float32, grad.device)
    _put((grad_weight, (grad * norm).sum((0, 2))), (grad_bias, grad.sum((0, 2))))


def sync_bn_backward_data(
    grad_output: Tensor,
    weight: Tensor | None,
    grad_weight: Tensor,
    grad_bias: Tensor,
    norm: Tensor,
    std: Tensor,
    grad_input: Tensor,
) -> None:
    grad = _checked(
        grad_output,
        grad_weight=grad_weight,
        grad_bias=grad_bias,
        std=std,
        **{} if weight is None else {"weight": weight},
    )
    check_buffer(_NAME, "norm", norm, grad.shape, torch.float32, grad.device)
    check_buffer(_NAME, "grad_input", grad_input, grad.shape, grad_output.dtype, grad.device)
    explained = (grad_weight[:, None] * norm + grad_bias[:, None]) / (grad.shape[0] * grad.shape[2])
    _put((grad_input, ((1 if weight is None else weight) / std)[:, None] * (grad - explained)))


def _checked(values: Tensor, **by_channel: Tensor) -> Tensor:
    """A map in float32."""
    check_tensor(_NAME, "the map", values)
    check_float(_NAME, "the map", values)
    _, channels, _ = check_shape(_NAME, "the map", values, "N", "C", "S")
    for name, tensor in by_channel.items():
        check_buffer(_NAME, name, tensor, [channels], torch.float32, values.device)
    return values.float()


def _put(*results: tuple[Tensor, Tensor]) -> None:
    for buffer, result in results:
        compute_into(_NAME, buffer, result.detach)
