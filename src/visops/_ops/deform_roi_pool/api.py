from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._engines.roi.boxes import Boxes, as_rois, example_rois
from ..._runtime.checks import as_float, as_int, as_pair, check_shape, check_tensor
from . import op

_NAME = "deform_roi_pool"


def deform_roi_pool(
    input: Tensor,
    rois: Boxes,
    offset: Tensor | None,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """Aligned, average RoIAlign in which each bin moves on its own (Dai et al., Deformable Convolutional Networks).

    A bin moves by its offset times `gamma` times the box's width or height. The offset's gradient is taken from the
    right at whole pixels, and is 0 for a sample that the border clamps. A bin with a NaN or infinite offset or box
    gives NaN and adds nothing to any gradient. The boxes receive no gradient.

    Args:
        input: The map, ``(N, C, H, W)``.
        rois: ``(K, 5)`` rows of ``(image, x1, y1, x2, y2)``, or a list of one ``(k, 4)`` tensor per image.
        offset: ``(K, 2, Ph, Pw)`` with x first, or None for no moves.
        output_size: The bins per box, ``(Ph, Pw)`` or one number for both.
        spatial_scale: Turns box coordinates into map coordinates.
        sampling_ratio: The samples along each side of a bin, at most 1024. With 0, about one for each pixel.
        gamma: The scale of the offsets.

    Returns:
        ``(K, C, Ph, Pw)``, channels-last if `input` is.
    """
    return op.deform_roi_pool(*operands(input, rois, offset, output_size, spatial_scale, sampling_ratio, gamma))


def operands(
    input: Tensor,
    rois: Boxes,
    offset: Tensor | None,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> tuple[Any, ...]:
    """The arguments of `deform_roi_pool`, as its operator takes them."""
    bins, scale = as_pair(_NAME, "output_size", output_size), as_float(_NAME, "spatial_scale", spatial_scale)
    settings = as_int(_NAME, "sampling_ratio", sampling_ratio), as_float(_NAME, "gamma", gamma)
    return input, as_rois(_NAME, input, rois), offset, bins, scale, *settings


class DeformRoIPool(nn.Module):
    """`deform_roi_pool` with stored settings.

    It pools an ``(N, C, H, W)`` map, ``(K, 5)`` boxes and optional ``(K, 2, Ph, Pw)`` offsets into ``(K, C, Ph, Pw)``.
    """

    def __init__(
        self,
        output_size: int | tuple[int, int],
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__()
        self.output_size = as_pair(type(self).__name__, "output_size", output_size)
        self.spatial_scale, self.sampling_ratio, self.gamma = float(spatial_scale), int(sampling_ratio), float(gamma)

    def forward(self, input: Tensor, rois: Boxes, offset: Tensor | None = None) -> Tensor:
        return deform_roi_pool(
            input, rois, offset, self.output_size, self.spatial_scale, self.sampling_ratio, self.gamma
        )


class DeformRoIPoolPack(DeformRoIPool):
    """`DeformRoIPool` that predicts its offsets from a first pooling without any. They start at zero.

    It pools an ``(N, C, H, W)`` map and ``(K, 5)`` boxes into ``(K, C, Ph, Pw)``.

    Args:
        output_channels: ``C``.
        deform_fc_channels: The width of the hidden layers.
    """

    def __init__(
        self,
        output_size: int | tuple[int, int],
        output_channels: int,
        deform_fc_channels: int = 1024,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio, gamma)
        self.output_channels, self.deform_fc_channels = output_channels, deform_fc_channels
        self.offset_fc = nn.Sequential(*self._predictor(hidden_layers=2, per_bin=2))

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:  # type: ignore[override]
        check_tensor(type(self).__name__, "input", input)
        check_shape(type(self).__name__, "input", input, "N", self.output_channels, "H", "W")
        return self._pool_again(input, rois, super().forward(input, rois).flatten(1))

    def _pool_again(self, input: Tensor, rois: Boxes, pooled: Tensor) -> Tensor:
        return super().forward(input, rois, self.offset_fc(pooled).unflatten(1, (2, *self.output_size)))

    def _predictor(self, hidden_layers: int, per_bin: int) -> list[nn.Module]:
        bins = self.output_size[0] * self.output_size[1]
        layers: list[nn.Module] = []
        for width in [bins * self.output_channels] + [self.deform_fc_channels] * (hidden_layers - 1):
            layers += [nn.Linear(width, self.deform_fc_channels), nn.ReLU(inplace=True)]
        last = nn.Linear(self.deform_fc_channels, bins * per_bin)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        return [*layers, last]


class ModulatedDeformRoIPoolPack(DeformRoIPoolPack):
    """`DeformRoIPoolPack` that also predicts ``(K, 1, Ph, Pw)`` factors between 0 and 1, which start at one half."""

    def __init__(
        self,
        output_size: int | tuple[int, int],
        output_channels: int,
        deform_fc_channels: int = 1024,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(output_size, output_channels, deform_fc_channels, spatial_scale, sampling_ratio, gamma)
        self.mask_fc = nn.Sequential(*self._predictor(hidden_layers=1, per_bin=1), nn.Sigmoid())

    def _pool_again(self, input: Tensor, rois: Boxes, pooled: Tensor) -> Tensor:
        return super()._pool_again(input, rois, pooled) * self.mask_fc(pooled).unflatten(1, (1, *self.output_size))


def examples(features: Tensor) -> Iterator[partial[Any]]:
    rois = example_rois(features)
    for offset in (None, torch.randn(len(rois), 2, 3, 4).to(features.dtype).requires_grad_()):
        yield partial(deform_roi_pool, features, rois, offset, (3, 4))
