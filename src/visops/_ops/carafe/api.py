from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._runtime.checks import as_int
from . import op


def carafe(features: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int) -> Tensor:
    """Upsample a map with a kernel of its own for each output pixel (Wang et al., CARAFE).

    Output pixel ``(i, j)`` is the weighted sum of the ``k`` by ``k`` pixels around ``(i // f, j // f)``. The weights
    are used as given, and those of taps beyond the map are skipped.

    Args:
        features: ``(N, C, H, W)``.
        masks: The weights, ``(N, G * k * k, H * f, W * f)``: each group's kernel, row by row.
        kernel_size: ``k``, odd and at most 63.
        group_size: ``G``, the number of equal runs of channels.
        scale_factor: ``f``, from 1 to 64.

    Returns:
        ``(N, C, H * f, W * f)``, channels-last if `features` is.
    """
    return op.carafe(*operands(features, masks, kernel_size, group_size, scale_factor))


def carafe_naive(features: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int) -> Tensor:
    """`carafe` of ``(N, C, H, W)`` features, under the name of mmcv's second kernel for it."""
    return carafe(features, masks, kernel_size, group_size, scale_factor)


def operands(features: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int) -> tuple[Any, ...]:
    """The arguments of `carafe`, as its operator takes them."""
    side, groups = as_int("carafe", "kernel_size", kernel_size), as_int("carafe", "group_size", group_size)
    return features, masks, side, groups, as_int("carafe", "scale_factor", scale_factor)


class CARAFE(nn.Module):
    """`carafe` with stored settings. It takes ``(N, C, H, W)`` features and ``(N, G * k * k, H * f, W * f)`` masks."""

    def __init__(self, kernel_size: int, group_size: int, scale_factor: int) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.group_size = group_size
        self.scale_factor = scale_factor

    def forward(self, features: Tensor, masks: Tensor) -> Tensor:
        return carafe(features, masks, self.kernel_size, self.group_size, self.scale_factor)


class CARAFENaive(CARAFE):
    """`CARAFE` of ``(N, C, H, W)`` features, under the name of mmcv's second kernel for it."""


class CARAFEPack(nn.Module):
    """CARAFE that predicts its own masks. It maps ``(N, C, H, W)`` to ``(N, C, H * f, W * f)``.

    Args:
        channels: ``C``.
        scale_factor: ``f``.
        up_kernel: The side of the predicted kernels.
        up_group: The number of runs of channels that have kernels of their own.
        encoder_kernel: The side of the convolution that predicts them.
        encoder_dilation: Its dilation.
        compressed_channels: The channels that it reads, which a 1x1 convolution makes.
    """

    def __init__(
        self,
        channels: int,
        scale_factor: int,
        up_kernel: int = 5,
        up_group: int = 1,
        encoder_kernel: int = 3,
        encoder_dilation: int = 1,
        compressed_channels: int = 64,
    ) -> None:
        super().__init__()
        self.channels, self.scale_factor = channels, scale_factor
        self.up_kernel, self.up_group = up_kernel, up_group
        self.encoder_kernel, self.encoder_dilation = encoder_kernel, encoder_dilation
        self.compressed_channels = compressed_channels
        self.channel_compressor = nn.Conv2d(channels, compressed_channels, 1)
        weights, margin = up_group * (up_kernel * scale_factor) ** 2, encoder_dilation * (encoder_kernel - 1) // 2
        self.content_encoder = nn.Conv2d(compressed_channels, weights, encoder_kernel, 1, margin, encoder_dilation)
        self.init_weights()

    def init_weights(self) -> None:
        """Start near a box filter."""
        nn.init.xavier_uniform_(self.channel_compressor.weight)
        nn.init.normal_(self.content_encoder.weight, std=0.001)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)

    def kernel_normalizer(self, mask: Tensor) -> Tensor:
        """Turn the encoder's output into masks in which each kernel sums to 1."""
        kernels = torch.pixel_shuffle(mask, self.scale_factor).unflatten(1, (self.up_group, self.up_kernel**2))
        return kernels.softmax(2, dtype=mask.dtype).flatten(1, 2)

    def feature_reassemble(self, x: Tensor, mask: Tensor) -> Tensor:
        return carafe(x, mask, self.up_kernel, self.up_group, self.scale_factor)

    def forward(self, x: Tensor) -> Tensor:
        return self.feature_reassemble(x, self.kernel_normalizer(self.content_encoder(self.channel_compressor(x))))


def examples(features: Tensor) -> Iterator[partial[Any]]:
    batch, _, height, width = features.shape
    masks = torch.rand(batch, 25, 2 * height, 2 * width).to(features.dtype)
    yield from (partial(function, features, masks.requires_grad_(), 5, 1, 2) for function in (carafe, carafe_naive))
