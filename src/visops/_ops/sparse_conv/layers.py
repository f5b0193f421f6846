"""What the public layers share."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..._runtime.checks import as_int, check_same_dtype, check_shape
from ..._runtime.dispatch.precision import is_autocast
from . import op
from .containers import SparseModule
from .geometry import Window, check_window, output_shape, per_axis
from .pairing import find_pairs, used_taps
from .tensor import SparseConvTensor

Sides = int | Sequence[int]


class SparseWindow(SparseModule):
    """A subclass sets the number of axes, and the kind of layer."""

    ndim: int
    subm = transposed = inverse = False

    def __init__(self, kernel_size: Sides, stride: Sides = 1, padding: Sides = 0, dilation: Sides = 1) -> None:
        super().__init__()
        name, settings = type(self).__name__, zip(Window._fields, (kernel_size, stride, padding, dilation), strict=True)
        window = Window(*(per_axis(name, *setting, self.ndim) for setting in settings))
        check_window(name, window, self.ndim)
        self.kernel_size, self.stride, self.padding, self.dilation = window

    def _check(self, input: SparseConvTensor, channels: int | str) -> None:
        name = type(self).__name__
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"{name}: input must be a visops.SparseConvTensor, got {type(input).__name__}")
        count, _ = check_shape(name, "indices", input.indices, "N", 1 + self.ndim)
        check_shape(name, "features", input.features, count, channels)

    def _output_shape(self, input: SparseConvTensor) -> list[int]:
        return (
            input.spatial_shape if self.subm else output_shape(input.spatial_shape, _window_of(self), self.transposed)
        )

    def _find_pairs(self, input: SparseConvTensor) -> tuple[Tensor, Tensor, Tensor]:
        shapes = input.spatial_shape, self._output_shape(input)
        return find_pairs(input.indices, input.batch_size, *shapes, _window_of(self), self.subm, self.transposed)


class SparseMaxPool(SparseWindow):
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check(input, "C")
        sites, pairs, pair_count = self._find_pairs(input)
        features = op.sparse_max_pool(input.features, pairs, pair_count, sites.shape[0], -math.inf)
        return _derived(input, features, sites, self._output_shape(input))


class SparseConvolution(SparseWindow):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sides,
        stride: Sides = 1,
        padding: Sides = 0,
        dilation: Sides = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation)
        name = type(self).__name__
        self.in_channels = as_int(name, "in_channels", in_channels)
        self.out_channels = as_int(name, "out_channels", out_channels)
        self.groups, self.indice_key = as_int(name, "groups", groups), indice_key
        self.output_padding, self.conv1x1 = [0] * self.ndim, math.prod(self.kernel_size) == 1
        if self.groups != 1:
            raise ValueError(f"{name}: groups must be 1, got {groups}")
        if min(self.in_channels, self.out_channels) < 1:
            raise ValueError(f"{name}: the channels must be positive, got {in_channels} and {out_channels}")
        self.weight = nn.Parameter(torch.empty(*self.kernel_size, self.in_channels, self.out_channels))
        self.bias = nn.Parameter(torch.empty(self.out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter, terms in ((self.weight, self.weight[0].numel()), (self.bias, self.weight[..., 0].numel())):
            if parameter is not None:
                nn.init.uniform_(parameter, -(terms**-0.5), terms**-0.5)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check(input, self.in_channels)
        if not is_autocast(input.features):
            check_same_dtype(type(self).__name__, "features", input.features, "the weight", self.weight)
        if is_pointwise(self, input):
            features, sites, shape = input.features @ self.weight.flatten(0, -2), input.indices, input.spatial_shape
        else:
            sites, pairs, pair_count, shape = self._pairs_for(input)
            weight = used_taps(self.weight, pairs)
            features = op.sparse_conv(input.features, weight, pairs, pair_count, sites.shape[0], self.inverse)
        return _derived(input, features if self.bias is None else features + self.bias.to(features.dtype), sites, shape)

    def _pairs_for(self, input: SparseConvTensor) -> tuple[Tensor, Tensor, Tensor, list[int]]:
        stored = input.find_indice_pair(self.indice_key)
        if self.inverse:
            if stored is None or stored[2].shape[0] != math.prod(self.kernel_size):
                raise ValueError(
                    f"{type(self).__name__}: an earlier layer with as many taps must have its indice_key, got"
                    f" {self.indice_key!r} and kernel_size {self.kernel_size}"
                )
            return stored[1], stored[2], stored[3], stored[4]
        if stored is None:
            sites, pairs, pair_count = self._find_pairs(input)
            stored = sites, input.indices, pairs, pair_count, input.spatial_shape
            if self.indice_key is not None:
                input.indice_dict[self.indice_key] = stored
        return stored[0], stored[2], stored[3], self._output_shape(input)


class SparseInverseConvolution(SparseConvolution):
    inverse = True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sides, indice_key: Any = None, bias: bool = True
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, bias=bias, indice_key=indice_key)


def is_pointwise(layer: Any, input: Any) -> bool:
    """Whether a convolution, or mmcv's, keeps its input's sites and reads only each one itself."""
    if max(layer.kernel_size) > 1:
        return False
    if layer.inverse:
        stored = input.find_indice_pair(layer.indice_key)
        return stored is None or stored[2].shape[0] != 1
    return layer.subm or (max(layer.stride) == 1 and max(*layer.padding, *layer.output_padding) == 0)


def _window_of(layer: SparseWindow) -> Window:
    return Window(layer.kernel_size, layer.stride, layer.padding, layer.dilation)


def _derived(input: SparseConvTensor, features: Tensor, sites: Tensor, shape: Sequence[int]) -> SparseConvTensor:
    output = SparseConvTensor(features, sites, shape, input.batch_size, input.grid)
    output.indice_dict = input.indice_dict
    return output
