"""A stable radix sort for kernels. ``torch.sort`` compares, and takes several times as long."""

from .annotations import Pointer, Scalar, Task, float64, int64
from .copying import fill
from .scratch import scratch
from .simd import reinterpret, trailing_zeros
from .subroutines import inline, noinline

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS
_LARGEST = 2**63 - 1


@noinline
def sort_by_key(task: Task, items: Pointer[int], keys: Pointer[int], count: int) -> None:
    """Order int64 `items` by ``keys[item]``, read as unsigned. It takes scratch memory, so keep it out of loops."""
    varying = 0
    for i in range(count):
        varying |= keys[items[i]] ^ keys[items[0]]
    source, sorted_, starts = items, scratch(task, int64, count), scratch(task, int64, _DIGITS)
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
def descending_key(number: Scalar) -> int:
    """A key that puts floats in the order of a descending ``torch.sort``: NaN first, and both zeros alike."""
    if number != number:
        return 0
    pattern = reinterpret(float64(number) + 0.0, int64)
    return pattern if pattern < 0 else _LARGEST - pattern
