from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.autograd.function import once_differentiable

from .._runtime.checks import as_float, check_float, check_tensor
from .._runtime.memory import sum_dtype
from .._runtime.torch_internals import is_exporting

_NAME = "SyncBatchNorm"


class SyncBatchNorm(nn.Module):
    """Batch normalisation of ``(N, C, ...)`` with the statistics of all ranks, on any device.

    Ranks may hold unequal or empty batches. The input's gradient is the true one, and each rank gets the mean of all
    ranks' gradients for `weight` and `bias`. Without a process group it is ordinary batch normalisation.

    Args:
        num_features: ``C``.
        eps: Is added to the variance.
        momentum: A batch's share of the running statistics, or None for an equal share for each.
        affine: Whether to learn a `weight`, which starts uniform in ``[0, 1)``, and a `bias`.
        track_running_stats: Whether to keep running statistics, and use them in evaluation.
        group: The process group, if not the default one.
        stats_mode: With ``"N"`` every value counts alike, as if the batches were joined. With ``"default"`` every rank
            that has any values does.
    """

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        group: Any = None,
        stats_mode: str = "default",
    ) -> None:
        super().__init__()
        if num_features < 1:
            raise ValueError(f"{_NAME}: num_features must be positive, got {num_features}")
        if stats_mode not in ("default", "N"):
            raise ValueError(f"{_NAME}: stats_mode must be 'default' or 'N', got {stats_mode!r}")
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.group, self.stats_mode = group, stats_mode
        for name in ("weight", "bias"):
            self.register_parameter(name, nn.Parameter(torch.empty(num_features)) if affine else None)
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, torch.empty(num_features) if track_running_stats else None)
        self.register_buffer("num_batches_tracked", torch.zeros((), dtype=torch.int64) if track_running_stats else None)
        self.reset_parameters()

    @property
    def group_size(self) -> int:
        return (
            distributed.get_world_size(self.group) if distributed.is_available() and distributed.is_initialized() else 1
        )

    def reset_running_stats(self) -> None:
        for name, buffer in self.named_buffers():
            buffer.fill_(name == "running_var")

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        for name, parameter in self.named_parameters():
            (nn.init.uniform_ if name == "weight" else nn.init.zeros_)(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return normalise(self, input)

    def extra_repr(self) -> str:
        names = "eps", "momentum", "affine", "track_running_stats", "group_size"
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        # mmcv has no space there either.
        return f"{self.num_features}, {settings},stats_mode={self.stats_mode}"


def normalise(layer: Any, input: Tensor) -> Tensor:
    """The forward pass of any layer that has the attributes of `SyncBatchNorm`."""
    check_tensor(_NAME, "input", input)
    check_float(_NAME, "input", input)
    if input.dim() < 2 or input.shape[1] != layer.num_features:
        raise ValueError(f"{_NAME}: input must have shape (N, {layer.num_features}, ...), got {tuple(input.shape)}")
    dtype, eps = sum_dtype(input.dtype), as_float(_NAME, "eps", layer.eps)
    weight, bias = (None if tensor is None else tensor.to(dtype) for tensor in (layer.weight, layer.bias))
    if layer.track_running_stats and not layer.training:
        return _affine(input, layer.running_mean.to(dtype), layer.running_var.to(dtype), weight, bias, eps)
    return (_alone if layer.group_size == 1 else _with_other_ranks)(layer, input, weight, bias, eps)


def _alone(layer: Any, input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    mean, unbiased = (input.new_zeros(input.shape[1], dtype=sum_dtype(input.dtype)) for _ in range(2))
    output = torch.batch_norm(input, weight, bias, mean, unbiased, True, 1.0, eps, torch.backends.cudnn.enabled)
    count = mean.new_full((), input.numel() // input.shape[1])
    _track(layer, mean, unbiased.where(count > 1, 0), count)
    return output


def _with_other_ranks(layer: Any, input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    if torch.jit.is_tracing() or is_exporting():
        raise RuntimeError(
            f"{_NAME}: no exported graph can hold the gradient of several ranks' statistics; call eval()"
        )
    rank = distributed.get_rank(layer.group)
    table = input.new_zeros((layer.group_size, 1 + 2 * input.shape[1]), dtype=sum_dtype(input.dtype))
    if input.numel() > 0:
        table[rank, 0] = input.numel() // input.shape[1]
        table[rank, 1:] = torch.cat(_mean_and_variance(input.detach()))
    # Sums of squares would cancel, so each rank's own count, means and variances travel, in one exchange.
    distributed.all_reduce(table, group=layer.group)
    counts, total = table[:, :1], table[:, 0].sum()
    shares = counts if layer.stats_mode == "N" else counts.clamp(max=1)
    shares, (means, variances) = shares / shares.sum().clamp(min=1), table[:, 1:].chunk(2, dim=1)
    mean = (shares * means).sum(0)
    variance = (shares * (variances + (means - mean) ** 2)).sum(0)
    _track(layer, mean, variance * (total / (total - 1).clamp(min=1)), total)
    share_of_value = shares[rank] / counts[rank].clamp(min=1)
    return _Normalise.apply(input, weight, bias, mean, variance, share_of_value, eps, layer.group, layer.group_size)


def _mean_and_variance(input: Tensor) -> tuple[Tensor, Tensor]:
    if torch.compiler.is_compiling() or input.device.type not in ("cpu", "cuda"):
        others = [0, *range(2, input.dim())]
        return torch.var_mean(input.to(sum_dtype(input.dtype)), others, correction=0)[::-1]
    # It is several times as fast. The running statistics, which are dropped, choose the results' dtype.
    running = input.new_zeros((2, input.shape[1]), dtype=sum_dtype(input.dtype))
    return torch.batch_norm_update_stats(input, running[0], running[1], 0.0)


def _track(layer: Any, mean: Tensor, unbiased: Tensor, count: Tensor) -> None:
    if not layer.track_running_stats:
        return
    layer.num_batches_tracked.add_(1)
    momentum = 1 / layer.num_batches_tracked.to(mean.dtype) if layer.momentum is None else layer.momentum
    for running, value in ((layer.running_mean, mean), (layer.running_var, unbiased)):
        running.copy_(running.to(value.dtype).lerp(value, momentum * count.clamp(max=1)))


def _affine(
    input: Tensor, mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    return torch.batch_norm(input, weight, bias, mean, variance, False, 0.0, eps, torch.backends.cudnn.enabled)


class _Normalise(torch.autograd.Function):
    """Normalises with the common statistics, and differentiates through them. `share` is each own value's in them."""

    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        mean: Tensor,
        variance: Tensor,
        share: Tensor,
        eps: float,
        group: Any,
        ranks: int,
    ) -> Tensor:
        ctx.save_for_backward(input, torch.ones_like(mean) if weight is None else weight, mean, variance, share)
        ctx.eps, ctx.group, ctx.ranks = eps, group, ranks
        return _affine(input, mean, variance, weight, bias, eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        input, weight, mean, variance, share = ctx.saved_tensors
        inverse, sums = (variance + ctx.eps).rsqrt(), mean.new_zeros((2, mean.shape[0]))
        if input.numel() > 0:
            statistics = None, None, mean, inverse, True, ctx.eps, [False, True, True]
            sums = torch.stack(torch.ops.aten.native_batch_norm_backward(grad, input, weight, *statistics)[1:])
        distributed.all_reduce(sums, group=ctx.group)
        scale, grad_input = weight * inverse, None
        if ctx.needs_input_grad[0]:
            slope, offset = -share * scale * sums
            grad_input = _affine(input, mean, variance, slope, offset, ctx.eps)
            grad_input.addcmul_(grad, scale[(..., *[None] * (input.dim() - 2))])
        averages = [
            total / ctx.ranks if needed else None for total, needed in zip(sums, ctx.needs_input_grad[1:3], strict=True)
        ]
        return grad_input, *averages, *[None] * 6


def examples(features: Tensor) -> Iterator[partial[Any]]:
    def sync_batch_norm(input: Tensor) -> Tensor:
        return SyncBatchNorm(input.shape[1], affine=False).to(input.device)(input)

    yield partial(sync_batch_norm, features)
