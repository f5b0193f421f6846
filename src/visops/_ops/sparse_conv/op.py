"""`pairs` is ``(taps, 2, N)``: for each tap, its first `pair_count` input rows and their output rows, and then -1s."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import check_dtype, check_float, check_indices, check_same_dtype, check_shape
from ..._runtime.dispatch.operator import operator
from ..._runtime.dispatch.schema import Call, Size
from ..._runtime.memory import TensorSpec
from .geometry import NAME, Window, centring, check_grid, check_window, most_pairs

_PAIRS = "pairs", "pair_count"
_FOUND = "sites", *_PAIRS, "count"


def _pairs_spec(indices: Tensor, shape: Sequence[int], window: Window) -> tuple[TensorSpec, TensorSpec]:
    if not 1 <= len(shape) <= 4:
        raise ValueError(f"{NAME}: spatial_shape must have from 1 to 4 sides, got {list(shape)}")
    count, _ = check_shape(NAME, "indices", indices, "N", 1 + len(shape))
    check_indices(NAME, "indices", indices)
    taps = check_window(NAME, window, len(shape))
    return TensorSpec((taps, 2, count), torch.int32), TensorSpec((taps,), torch.int32)


@operator(*_PAIRS, constants=["indices", *_PAIRS], known_as=NAME)
def sparse_conv_neighbours(
    indices: Tensor, batch_size: int, shape: Sequence[int], kernel_size: Sequence[int], dilation: Sequence[int]
) -> tuple[TensorSpec, TensorSpec]:
    """The pairs of a submanifold convolution."""
    specs = _pairs_spec(indices, shape, Window(kernel_size, [1] * len(shape), [0] * len(shape), dilation))
    check_grid(batch_size, shape, centring(kernel_size, dilation))
    return specs


@operator(*_FOUND, constants=["indices", *_FOUND], known_as=NAME)
def sparse_conv_sites(
    indices: Tensor,
    batch_size: int,
    shape: Sequence[int],
    out_shape: Sequence[int],
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
) -> tuple[TensorSpec, TensorSpec, TensorSpec, TensorSpec]:
    """The output's sites in lexicographic order, padded with zeros, and the pairs that reach them."""
    window = Window(kernel_size, stride, padding, dilation)
    pairs, pair_count = _pairs_spec(indices, shape, window)
    check_grid(batch_size, shape)
    if len(out_shape) != len(shape) or min(out_shape) < 1:
        raise ValueError(
            f"{NAME}: the output must have {len(shape)} positive sides, got {list(out_shape)} from {list(shape)}"
        )
    check_grid(batch_size, out_shape)
    sites = TensorSpec((indices.shape[0] * most_pairs(window, transposed), 1 + len(shape)), torch.int32)
    return sites, pairs, pair_count, TensorSpec((), torch.int64)


def _check_paired(features: Tensor, pairs: Tensor, pair_count: Tensor) -> tuple[int, int]:
    """Return the numbers of taps and channels."""
    _, channels = check_shape(NAME, "features", features, "N", "C")
    check_float(NAME, "features", features)
    taps, _, _ = check_shape(NAME, "pairs", pairs, "taps", 2, "N")
    check_shape(NAME, "pair_count", pair_count, taps)
    check_dtype(NAME, "pairs", pairs, torch.int32)
    check_dtype(NAME, "pair_count", pair_count, torch.int32)
    return taps, channels


@operator(
    saves=["features", "weight", *_PAIRS],
    constants=_PAIRS,
    linear_in=["features", "weight"],
    autocast=["features", "weight"],
)
def sparse_conv(
    features: Tensor, weight: Tensor, pairs: Tensor, pair_count: Tensor, rows: Size, inverse: bool
) -> TensorSpec:
    """`inverse` exchanges the two halves of each pair."""
    _, _, filters = check_shape(NAME, "weight", weight, *_check_paired(features, pairs, pair_count), "out_channels")
    check_same_dtype(NAME, "weight", weight, "features", features)
    return TensorSpec((rows, filters), features.dtype)


@operator(saves=["features", "grad_output", *_PAIRS], constants=_PAIRS, linear_in=["features", "grad_output"])
def sparse_conv_backward_weight(
    features: Tensor, grad_output: Tensor, pairs: Tensor, pair_count: Tensor, inverse: bool
) -> TensorSpec:
    _, filters = check_shape(NAME, "grad_output", grad_output, "M", "out_channels")
    check_same_dtype(NAME, "grad_output", grad_output, "features", features)
    return TensorSpec((*_check_paired(features, pairs, pair_count), filters), features.dtype)


@operator(saves=["features", *_PAIRS, "output"], constants=_PAIRS, folds=[{"features": 1, "output": 1}], known_as=NAME)
def sparse_max_pool(features: Tensor, pairs: Tensor, pair_count: Tensor, rows: Size, floor: float) -> TensorSpec:
    """No maximum is below `floor`."""
    return TensorSpec((rows, _check_paired(features, pairs, pair_count)[1]), features.dtype)


@operator(constants=["pooled", "features", *_PAIRS], linear_in=["grad_output"])
def sparse_max_pool_backward(
    grad_output: Tensor, pooled: Tensor, features: Tensor, pairs: Tensor, pair_count: Tensor
) -> TensorSpec:
    """Every input that equals a maximum gets that one's whole gradient."""
    check_shape(NAME, "out_features", pooled, "M", _check_paired(features, pairs, pair_count)[1])
    check_shape(NAME, "grad_output", grad_output, *pooled.shape)
    check_same_dtype(NAME, "out_features", pooled, "features", features)
    check_same_dtype(NAME, "grad_output", grad_output, "features", features)
    return TensorSpec(features.shape, features.dtype)


def _gradients(call: Call, features: Tensor, weight: Tensor, grad: Tensor) -> dict[str, Any]:
    """Of ``(grad * sparse_conv(features, weight)).sum()``, of which both operators are slopes."""
    gradients, pairs = {}, (call.pairs, call.pair_count)
    if "grad_output" in call.needs:
        gradients["grad_output"] = sparse_conv(features, weight, *pairs, grad.shape[0], call.inverse)
    if "features" in call.needs:
        gradients["features"] = sparse_conv(grad, weight.mT, *pairs, features.shape[0], not call.inverse)
    if "weight" in call.needs:
        gradients["weight"] = sparse_conv_backward_weight(features, grad, *pairs, call.inverse)
    return gradients


@sparse_conv.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return _gradients(call, call.features, call.weight, grad)


@sparse_conv_backward_weight.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return _gradients(call, call.features, grad, call.grad_output)


@sparse_max_pool.derivatives.backward
def _(call: Call, grad: Tensor) -> dict[str, Any]:
    return {"features": sparse_max_pool_backward(grad, call.output, call.features, call.pairs, call.pair_count)}
