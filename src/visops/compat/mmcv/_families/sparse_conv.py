"""`subm` in a convolution is only a hint, and the pair builders need no `grid`."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from ...._ops.sparse_conv import op
from ...._ops.sparse_conv.geometry import NAME, Window
from ...._ops.sparse_conv.pairing import find_pairs, used_taps
from ...._runtime.checks import as_size, check_shape, check_tensor
from ...._runtime.dispatch.precision import call_as_given
from ...._runtime.dispatch.schema import Size
from ..._buffers import outside_autograd

_Sides = Sequence[int]


def _pair_builder(axes: int, name: str) -> Callable[..., list[Tensor]]:
    def build(
        indices: Tensor,
        batch_size: int,
        out_shape: _Sides,
        in_shape: _Sides,
        ksize: _Sides,
        stride: _Sides,
        padding: _Sides,
        dilation: _Sides,
        out_padding: _Sides,
        subm: bool,
        transpose: bool,
    ) -> list[Tensor]:
        check_tensor(NAME, "indices", indices)
        check_shape(NAME, "indices", indices, "N", 1 + axes)
        window = Window(ksize, stride, padding, dilation)
        return list(find_pairs(indices, batch_size, in_shape, out_shape, window, subm, transpose))

    build.__name__ = name
    return build


get_indice_pairs_2d_forward = _pair_builder(2, "get_indice_pairs_2d_forward")
get_indice_pairs_3d_forward = _pair_builder(3, "get_indice_pairs_3d_forward")
get_indice_pairs_4d_forward = _pair_builder(4, "get_indice_pairs_4d_forward")


def get_indice_pairs_2d_backward(indices: Tensor, grid: Tensor, batch_size: int, *settings: Any) -> list[Tensor]:
    return get_indice_pairs_2d_forward(indices, batch_size, *settings[:-2], *map(bool, settings[-2:]))


def get_indice_pairs_3d_backward(indices: Tensor, grid: Tensor, batch_size: int, *settings: Any) -> list[Tensor]:
    return get_indice_pairs_3d_forward(indices, batch_size, *settings[:-2], *map(bool, settings[-2:]))


def indice_conv_forward(
    features: Tensor, filters: Tensor, pairs: Tensor, pair_count: Tensor, num_out: Size, inverse: bool, subm: bool
) -> Tensor:
    with outside_autograd():
        weight, rows = _weight(features, filters, pairs), as_size(NAME, "num_out", num_out)
        return call_as_given(op.sparse_conv, features, weight, pairs, pair_count, rows, inverse)


def fused_indice_conv_forward(
    features: Tensor,
    filters: Tensor,
    bias: Tensor,
    pairs: Tensor,
    pair_count: Tensor,
    num_out: Size,
    inverse: bool,
    subm: bool,
) -> Tensor:
    output = indice_conv_forward(features, filters, pairs, pair_count, num_out, inverse, subm)
    check_tensor(NAME, "bias", bias)
    check_shape(NAME, "bias", bias, output.shape[1])
    return output.add_(bias.detach())


def indice_conv_backward(
    features: Tensor, filters: Tensor, grad_out: Tensor, pairs: Tensor, pair_count: Tensor, inverse: bool, subm: bool
) -> list[Tensor]:
    with outside_autograd():
        weight, listed = _weight(features, filters, pairs), (pairs, pair_count)
        grad_features = call_as_given(op.sparse_conv, grad_out, weight.mT, *listed, features.shape[0], not inverse)
        grad_taps = op.sparse_conv_backward_weight(features, grad_out, *listed, inverse)
        spare = filters.shape[:-2].numel() - weight.shape[0]
        return [grad_features, pad(grad_taps, (0, 0, 0, 0, 0, spare)).view(filters.shape).to(filters.dtype)]


def indice_maxpool_forward(features: Tensor, pairs: Tensor, pair_count: Tensor, num_out: Size) -> Tensor:
    """Trained weights expect mmcv's floor of 0."""
    with outside_autograd():
        return op.sparse_max_pool(features, pairs, pair_count, as_size(NAME, "num_out", num_out), 0.0)


def indice_maxpool_backward(
    features: Tensor, out_features: Tensor, grad_out: Tensor, pairs: Tensor, pair_count: Tensor
) -> Tensor:
    with outside_autograd():
        return op.sparse_max_pool_backward(grad_out, out_features, features, pairs, pair_count)


def _weight(features: Tensor, filters: Tensor, pairs: Tensor) -> Tensor:
    """Under autocast the features may be narrower than the layer."""
    for name, tensor in (("features", features), ("filters", filters), ("pairs", pairs)):
        check_tensor(NAME, name, tensor)
    return used_taps(filters, pairs).to(features.dtype)
