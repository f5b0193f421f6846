from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .containers import SparseModule, SparseSequential
from .layers import SparseConvolution, SparseInverseConvolution, SparseMaxPool
from .tensor import SparseConvTensor, scatter_nd

__all__ = ["SparseConvTensor", "SparseModule", "SparseSequential", "scatter_nd"]


class SparseConv3d(SparseConvolution):
    """A convolution of a `SparseConvTensor`, at every site whose window holds an input, in lexicographic order.

    It takes ``(N, in_channels)`` features, and its weight is ``(*kernel_size, in_channels, out_channels)``.

    Args:
        in_channels: Of the input's features.
        out_channels: Of the output's.
        kernel_size: One number or three, as are `stride`, `padding` and `dilation`. At most 4096 taps.
        groups: Only 1.
        bias: Whether there is one.
        indice_key: A name under which the pairs are stored. A later layer with the same name runs on them.
    """

    ndim = 3


class SparseConv2d(SparseConvolution):
    """`SparseConv3d` in a plane, with ``(N, 3)`` indices."""

    ndim = 2


class SubMConv3d(SparseConvolution):
    """`SparseConv3d` at the input's own ``(N, 4)`` sites, with the kernel centred. It ignores stride and padding."""

    ndim, subm = 3, True


class SubMConv2d(SparseConvolution):
    """`SubMConv3d` in a plane, with ``(N, 3)`` indices."""

    ndim, subm = 2, True


class SparseConvTranspose3d(SparseConvolution):
    """`SparseConv3d` transposed: each of the ``(N, 4)`` sites spreads over a window of the output."""

    ndim, transposed = 3, True


class SparseConvTranspose2d(SparseConvolution):
    """`SparseConvTranspose3d` in a plane, with ``(N, 3)`` indices."""

    ndim, transposed = 2, True


class SparseInverseConv3d(SparseInverseConvolution):
    """Runs the pairs of the earlier layer with its `indice_key` backwards, onto that one's ``(N, 4)`` input sites."""

    ndim = 3


class SparseInverseConv2d(SparseInverseConvolution):
    """`SparseInverseConv3d` in a plane, with ``(N, 3)`` indices."""

    ndim = 2


class SparseMaxPool3d(SparseMaxPool):
    """The maximum of the ``(N, C)`` features in each window, at the sites of `SparseConv3d`.

    Every input that equals a maximum gets its whole gradient.
    """

    ndim = 3


class SparseMaxPool2d(SparseMaxPool):
    """`SparseMaxPool3d` in a plane, with ``(N, 3)`` indices."""

    ndim = 2


def sparse_layers(features: Tensor, indices: Tensor, *weights: Tensor) -> Tensor:
    """One of each kind, for `examples`."""
    with torch.device("meta"):
        layers = SubMConv3d(20, 20, 3, bias=False), SparseConv3d(20, 20, 3, 2, 1, bias=False)
    sparse = SparseMaxPool3d(2)(SparseConvTensor(features, indices, (9, 9, 9), 2))
    for layer, weight in zip(layers, weights, strict=True):
        sparse = torch.func.functional_call(layer, {"weight": weight}, sparse)
    return sparse.dense()


def examples(features: Tensor) -> Iterator[partial[Any]]:
    indices = (torch.rand(2, 9, 9, 9) < 0.05).nonzero().int()
    shapes = (len(indices), 20), (3, 3, 3, 20, 20), (3, 3, 3, 20, 20)
    rows, *weights = ((torch.randn(shape) / 4).to(features.dtype).requires_grad_() for shape in shapes)
    yield partial(sparse_layers, rows, indices, *weights)
    yield partial(scatter_nd, indices, rows, (2, 9, 9, 9, 20))
