"""Which sites a sparse layer pairs."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._runtime.checks import as_integers

NAME = "sparse_conv"
_MOST_TAPS, _MOST_STEP = 4096, 1 << 20


class Window(NamedTuple):
    kernel_size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]


def per_axis(op: str, name: str, value: Any, axes: int) -> list[int]:
    values = as_integers(op, name, value)
    if len(values) not in (1, axes):
        raise ValueError(f"{op}: {name} must be an integer or {axes} of them, got {value!r}")
    return list(values) * (axes // len(values))


def check_window(op: str, window: Window, axes: int) -> int:
    """Return the number of taps."""
    for name, values in zip(Window._fields, window, strict=True):
        least = 0 if name == "padding" else 1
        if len(values) != axes or not all(least <= value <= _MOST_STEP for value in values):
            raise ValueError(f"{op}: {name} must be {axes} integers in [{least}, {_MOST_STEP}], got {list(values)}")
    taps = math.prod(window.kernel_size)
    if taps > _MOST_TAPS:
        raise ValueError(f"{op}: a kernel may have at most {_MOST_TAPS} taps, got {list(window.kernel_size)}")
    return taps


def check_grid(batch_size: int, shape: Sequence[int], margins: Sequence[int] = ()) -> None:
    """Its sites must have int32 coordinates and int64 keys."""
    sides = [batch_size, *shape]
    if not (all(0 < side < 2**31 for side in sides) and math.prod([batch_size, *with_margins(shape, margins)]) < 2**61):
        raise ValueError(
            f"{NAME}: the batch size and each side must be in [1, 2^31), with fewer than 2^61 sites in all, got"
            f" {batch_size} and {list(shape)}"
        )


def with_margins(shape: Sequence[int], margins: Sequence[int]) -> list[int]:
    return [side + margin for side, margin in itertools.zip_longest(shape, margins, fillvalue=0)]


def centring(kernel_size: Sequence[int], dilation: Sequence[int]) -> list[int]:
    """The padding of a submanifold convolution."""
    return [size // 2 * step for size, step in zip(kernel_size, dilation, strict=True)]


def output_shape(shape: Sequence[int], window: Window, transposed: bool) -> list[int]:
    return [
        (side - 1) * s - 2 * p + d * (k - 1) + 1 if transposed else (side + 2 * p - d * (k - 1) - 1) // s + 1
        for side, k, s, p, d in zip(shape, *window, strict=True)
    ]


def most_pairs(window: Window, transposed: bool) -> int:
    """Of one input site."""
    steps = zip(window.kernel_size, window.stride, window.dilation, strict=True)
    return math.prod([k if transposed else -(-k // (s // math.gcd(s, d))) for k, s, d in steps])
