"""Merging runs element by element, and parting them again. Two runs take shuffles, and more a scalar loop."""
# mypy: disable-error-code="empty-body"

from numba.core import types

from .annotations import Pointer, Vector
from .primitives import Builder, Context, Emitted, Value, primitive
from .simd import load, store
from .subroutines import inline
from .vectors import VectorType, one_register, shuffle


def _rearranged(vector: VectorType, picks: list[int]) -> Emitted:
    pair = types.UniTuple(vector, 2)

    def emit(context: Context, builder: Builder, *values: Value) -> Value:
        halves = picks[: vector.count], picks[vector.count :]
        return context.make_tuple(builder, pair, [shuffle(builder, values[0], values[1], half) for half in halves])

    return Emitted(pair, emit)


def _weave(first: VectorType, second: VectorType) -> Emitted:
    return _rearranged(first, [lane // 2 + lane % 2 * first.count for lane in range(2 * first.count)])


@primitive(_weave)
def _woven(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """A lane of each in turn."""


def _unweave(first: VectorType, second: VectorType) -> Emitted:
    return _rearranged(first, [*range(0, 2 * first.count, 2), *range(1, 2 * first.count, 2)])


@primitive(_unweave)
def _unwoven(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """The even lanes of both, and the odd ones."""


@inline
def interleave(to: Pointer, source: Pointer, stride: int, runs: int, count: int) -> None:
    """Set `count` elements to one from each of some runs in turn. The runs begin `stride` elements apart."""
    lanes = one_register(to.dtype)
    whole = count & -2 * lanes.count
    if runs == 1:
        for i in range(0, count, lanes.count):
            store(to + i, load(source + i, lanes, count - i), count - i)
    elif runs == 2:
        for i in range(0, whole, 2 * lanes.count):
            _weave_part(to + i, source + (i >> 1), stride, 2 * lanes.count)
        if whole < count:
            _weave_part(to + whole, source + (whole >> 1), stride, count - whole)
    else:
        for number in range(runs):
            run = source + number * stride
            for i in range(number, count, runs):
                to[i], run = run[0], run + 1


@inline
def deinterleave(to: Pointer, stride: int, source: Pointer, runs: int, count: int) -> None:
    """The inverse of `interleave`: deal `count` elements out to some runs."""
    lanes = one_register(to.dtype)
    whole = count & -2 * lanes.count
    if runs == 1:
        interleave(to, source, 0, 1, count)
    elif runs == 2:
        for i in range(0, whole, 2 * lanes.count):
            _unweave_part(to + (i >> 1), stride, source + i, 2 * lanes.count)
        if whole < count:
            _unweave_part(to + (whole >> 1), stride, source + whole, count - whole)
    else:
        for number in range(runs):
            run = to + number * stride
            for i in range(number, count, runs):
                run[0], run = source[i], run + 1


@inline
def _weave_part(to: Pointer, source: Pointer, stride: int, count: int) -> None:
    lanes = one_register(to.dtype)
    low, high = _woven(load(source, lanes, count + 1 >> 1), load(source + stride, lanes, count >> 1))
    store(to, low, count)
    store(to + lanes.count, high, count - lanes.count)


@inline
def _unweave_part(to: Pointer, stride: int, source: Pointer, count: int) -> None:
    lanes = one_register(to.dtype)
    even, odd = _unwoven(load(source, lanes, count), load(source + lanes.count, lanes, count - lanes.count))
    store(to, even, count + 1 >> 1)
    store(to + stride, odd, count >> 1)
