from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._runtime.checks import as_float, as_integers, as_pair, check_range, check_tensor
from . import op

_NAME = "upfirdn2d"
_WIDEST_PADDING = 1 << 16
Integers = int | Sequence[int]


def upfirdn2d(
    input: Tensor,
    filter: Tensor | None,
    up: Integers = 1,
    down: Integers = 1,
    padding: Integers = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """Insert zeros between the pixels, pad, convolve with a filter, and keep every so many pixels (StyleGAN).

    It has derivatives of every order in `input`, and none in `filter`. Pairs are ``(x, y)``.

    Args:
        input: ``(N, C, H, W)``.
        filter: ``(fh, fw)``, or a row that stands for its outer product with itself, or None for ``[[1]]``. It has up
            to 256 taps a side, in any float dtype.
        up: The factor of upsampling, or a pair of them, up to 64.
        down: Likewise, of downsampling.
        padding: One number, ``(x, y)`` or ``(left, right, top, bottom)``, up to 65,536 upsampled pixels. A negative
            one crops.
        flip_filter: Correlate with the filter instead.
        gain: Multiplies the result.
        use_custom_op: Has no effect.

    Returns:
        ``(N, C, Ho, Wo)`` with ``Wo = (W * up + left + right - fw) // down + 1``, channels-last if `input` is.
    """
    check_tensor(_NAME, "input", input)
    left, right, top, bottom = _margins(padding)
    factors = as_pair(_NAME, "up", up)[::-1], as_pair(_NAME, "down", down)[::-1]
    settings = *factors, (top, left), (bottom, right), bool(flip_filter), as_float(_NAME, "gain", gain)
    return op.upfirdn2d(input, input.new_ones((1, 1), dtype=torch.float32) if filter is None else filter, *settings)


def filter2d(
    input: Tensor,
    filter: Tensor | None,
    padding: Integers = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """`upfirdn2d` with the padding that keeps the size of an ``(N, C, H, W)`` map. `padding` is added to it."""
    return upfirdn2d(input, filter, 1, 1, _centred(filter, padding, (0, 0)), flip_filter, gain)


def upsample2d(
    input: Tensor,
    filter: Tensor | None,
    up: Integers = 2,
    padding: Integers = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """`upfirdn2d` from ``(N, C, H, W)`` to ``(N, C, H * up, W * up)``, with a gain that makes up for the zeros.

    `padding` and `gain` apply on top of those.
    """
    x, y = as_pair(_NAME, "up", up)
    margins = _centred(filter, padding, (x - 1, y - 1))
    return upfirdn2d(input, filter, (x, y), 1, margins, flip_filter, as_float(_NAME, "gain", gain) * x * y)


def downsample2d(
    input: Tensor,
    filter: Tensor | None,
    down: Integers = 2,
    padding: Integers = 0,
    flip_filter: bool = False,
    gain: float = 1,
    use_custom_op: bool = True,
) -> Tensor:
    """`upfirdn2d` from ``(N, C, H, W)`` to ``(N, C, H // down, W // down)``. `padding` is added to what that takes."""
    x, y = as_pair(_NAME, "down", down)
    return upfirdn2d(input, filter, 1, (x, y), _centred(filter, padding, (1 - x, 1 - y)), flip_filter, gain)


def _margins(padding: Integers) -> tuple[int, ...]:
    margins = as_integers(_NAME, "padding", padding)
    if len(margins) not in (1, 2, 4):
        raise ValueError(f"{_NAME}: padding must hold one, two or four integers, got {padding!r}")
    for margin in margins:
        check_range(_NAME, "padding", margin, -_WIDEST_PADDING, _WIDEST_PADDING)
    return margins if len(margins) == 4 else (margins[0], margins[0], margins[-1], margins[-1])


def _centred(filter: Tensor | None, padding: Integers, growth: tuple[int, int]) -> list[int]:
    """The padding that centres a filter on pixels which grow by this many places across and down."""
    if filter is not None:
        check_tensor(_NAME, "filter", filter)
    height, width = (1, 1) if filter is None else op.filter_size(filter)
    left, right, top, bottom = _margins(padding)
    across = left + (width + growth[0]) // 2, right + (width - 1 - abs(growth[0])) // 2
    return [*across, top + (height + growth[1]) // 2, bottom + (height - 1 - abs(growth[1])) // 2]


def examples(features: Tensor) -> Iterator[partial[Any]]:
    taps = torch.tensor([1, 3, 3, 1]) / 8
    for filter in (taps, taps.outer(taps)):
        yield from (partial(function, features, filter) for function in (upfirdn2d, filter2d, upsample2d, downsample2d))
