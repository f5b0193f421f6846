import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from .._runtime.checks import as_float, as_int, check_float, check_range, check_shape, check_tensor
from .._runtime.dispatch.eager import is_plain
from .._runtime.dispatch.precision import is_autocast
from .._runtime.memory import TensorSpec, allocate, is_channels_last
from .bias_act import add_bias, clip
from .upfirdn2d.api import upfirdn2d

_NAME = "filtered_lrelu"
_CHUNK_BYTES = 8 << 20
# The channels in a cache line of a channels-last map.
_WHOLE_LINE = 16


def filtered_lrelu(
    input: Tensor,
    filter_up: Tensor | None = None,
    filter_down: Tensor | None = None,
    bias: Tensor | None = None,
    up: int = 1,
    down: int = 1,
    padding: int | Sequence[int] = 0,
    gain: float = math.sqrt(2),
    slope: float = 0.2,
    clamp: float | None = None,
    flip_filter: bool = False,
    use_custom_op: bool = True,
) -> Tensor:
    """A leaky ReLU at a higher resolution, so that it does not alias (Karras et al., StyleGAN3).

    It adds the bias, upsamples, applies the activation, and downsamples. `input` and `bias` have derivatives of every
    order. The filters, `padding` and `flip_filter` are as in `upfirdn2d`.

    Args:
        input: ``(N, C, H, W)``.
        filter_up: The filter of the upsampling, whose result is multiplied by ``up * up``.
        filter_down: That of the downsampling.
        bias: ``(C,)``.
        up: The factor of upsampling.
        down: That of downsampling.
        padding: Around the upsampled map.
        gain: Multiplies the activation. It is positive.
        slope: Of the activation below 0, and at least 0.
        clamp: The largest magnitude after `gain`, if any.
        flip_filter: Correlate with both filters instead.
        use_custom_op: Has no effect.

    Returns:
        ``(N, C, Ho, Wo)``, channels-last if `input` is.
    """
    check_tensor(_NAME, "input", input)
    check_shape(_NAME, "input", input, "N", "C", "H", "W")
    check_float(_NAME, "input", input)
    up, down = as_int(_NAME, "up", up), as_int(_NAME, "down", down)
    gain, slope = as_float(_NAME, "gain", gain), as_float(_NAME, "slope", slope)
    check_range(_NAME, "slope", slope, 0, 3e38)
    if not 0 < gain < 3e38:
        raise ValueError(f"{_NAME}: gain must be positive and finite, got {gain}")
    if is_autocast(input) and input.dtype != torch.float64:
        input = input.to(torch.get_autocast_dtype(input.device.type))

    # PyTorch 2.8 cannot compile an annotation's `|`.
    def apply(input: Tensor, bias: "Tensor | None") -> Tensor:
        # A positive gain commutes with the activation, so it costs no pass of its own.
        fine = upfirdn2d(add_bias(_NAME, input, bias, 1), filter_up, up, 1, padding, flip_filter, up * up * gain)
        fine = clip(_NAME, torch.nn.functional.leaky_relu(fine, slope, inplace=True), clamp)
        return upfirdn2d(fine, filter_down, 1, down, 0, flip_filter)

    if _keeps_nothing(input, filter_up, filter_down, bias) and input.nbytes * up * up > _CHUNK_BYTES:
        return _by_chunks(apply, input, bias, up)
    return apply(input, bias)


def _keeps_nothing(*operands: Tensor | None) -> bool:
    """Whether this is an eager CPU call whose upsampled map no backward pass will want."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    is_recorded = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return is_plain(tensors) and tensors[0].is_cpu and not is_recorded


def _by_chunks(apply: Callable[[Tensor, Tensor | None], Tensor], input: Tensor, bias: Tensor | None, up: int) -> Tensor:
    """A few planes at a time, so that the upsampled ones stay in the cache."""
    # A call with no images checks the arguments, and gives the size.
    shape = len(input), *apply(input[:0], bias).shape[1:]
    output = allocate(TensorSpec(shape, input.dtype, is_channels_last(input)), input.device)
    planes = max(_CHUNK_BYTES // (input[0, 0].nbytes * up * up), _WHOLE_LINE if is_channels_last(input) else 1)
    images = max(planes // input.shape[1], 1)
    for image, channel in product(range(0, len(input), images), range(0, input.shape[1], planes)):
        part = slice(image, image + images), slice(channel, channel + planes)
        output[part] = apply(input[part], None if bias is None else bias[part[1]])
    return output


def examples(features: Tensor) -> Iterator[partial[Any]]:
    taps, bias = torch.tensor([1, 3, 3, 1]) / 8, torch.randn(features.shape[1]).to(features.dtype)
    yield partial(filtered_lrelu, features, taps, taps, bias.requires_grad_(), 2, 2, 3, slope=1.0)
