"""A stable radix sort for kernels. ``torch.sort`` compares, and takes several times as long."""

from typing import Any

import numpy as np
from numba import types

from .copying import fill
from .functions import Emitted, inline, primitive, routine
from .numbers import I64
from .simd import trailing_zeros
from .task import scratch

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS
_LARGEST = 2**63 - 1


@routine
def sort_by_key(task: Any, items: Any, keys: Any, count: int) -> None:
    """Order int64 `items` by ``keys[item]``, read as unsigned. It takes scratch memory, so keep it out of loops."""
    varying = 0
    for i in range(count):
        varying |= keys[items[i]] ^ keys[items[0]]
    source, sorted_, starts = items, scratch(task, np.int64, count), scratch(task, np.int64, _DIGITS)
    while varying:
        # Only digits that start at a bit in which keys differ cost a pass: one for classes, four for float32.
        shift = trailing_zeros(varying)
        varying &= ~(_DIGITS - 1 << shift)
        fill(starts, _DIGITS, 0)
        for i in range(count):
            starts[keys[source[i]] >> shift & _DIGITS - 1] += 1
        position = 0
        for digit in range(_DIGITS):
            starts[digit], position = position, position + starts[digit]
        for i in range(count):
            digit = keys[source[i]] >> shift & _DIGITS - 1
            sorted_[starts[digit]] = source[i]
            starts[digit] += 1
        source, sorted_ = sorted_, source
    for i in range(count):
        items[i] = source[i]


@inline
def falling_key(number: Any) -> int:
    """A key that puts floats in the order of a descending ``torch.sort``: NaN first, and both zeros alike."""
    if number != number:
        return 0
    pattern = _bit_pattern(np.float64(number) + 0.0)
    return pattern if pattern < 0 else _LARGEST - pattern


@primitive
def _bit_pattern(number: Any) -> Emitted:
    return Emitted(types.int64, lambda _, builder, value: builder.bitcast(value, I64))
