"""Several vectors that are treated alike, as the sums of a register-blocked loop are."""
# mypy: disable-error-code="empty-body"

from collections.abc import Sequence
from typing import TypeVar

from numba.core import cgutils, types

from .annotations import Element, Lanes, Pointer, Scalar, Vector
from .arithmetic import _fma
from .numbers import I64
from .primitives import Builder, Context, Emitted, KernelError, NumbaType, Value, primitive
from .simd import _load, _splat, _store
from .vectors import LanesType, VectorType
from .views import PointerType

_Kind = TypeVar("_Kind")


def _member(stack: types.UniTuple, kind: type[_Kind]) -> _Kind:
    if not isinstance(stack.dtype, kind):
        raise KernelError(f"the tuple cannot hold {stack.dtype}")
    return stack.dtype


def _places(context: Context, builder: Builder, first: Value, step: Value, kind: NumbaType, count: int) -> list[Value]:
    step = context.cast(builder, step, kind, types.int64)
    return [builder.gep(first, [builder.mul(step, I64(number))]) for number in range(count)]


def _splat_each(stack: types.UniTuple, scalar: types.Integer | types.Float) -> Emitted:
    one = _splat(_member(stack, LanesType), scalar)
    result = types.UniTuple(one.result, len(stack))

    def emit(context: Context, builder: Builder, _: Value, value: Value) -> Value:
        return context.make_tuple(builder, result, [one.emit(context, builder, None, value)] * len(stack))

    return Emitted(result, emit)


@primitive(_splat_each)
def splat_each(stack: Sequence[Lanes], scalar: Scalar) -> Sequence[Vector]:
    """A `splat` for each of some equal lanes."""


def _load_each(pointer: PointerType, stride: types.Integer, stack: types.UniTuple) -> Emitted:
    one = _load(pointer, _member(stack, LanesType))
    result = types.UniTuple(one.result, len(stack))

    def emit(context: Context, builder: Builder, first: Value, step: Value, _: Value) -> Value:
        places = _places(context, builder, first, step, stride, len(stack))
        return context.make_tuple(builder, result, [one.emit(context, builder, place, None) for place in places])

    return Emitted(result, emit)


@primitive(_load_each)
def load_each(pointer: Pointer[Element], stride: int, stack: Sequence[Lanes]) -> Sequence[Vector]:
    """A `load` for each of some equal lanes, `stride` elements apart."""


def _store_each(pointer: PointerType, stride: types.Integer, vectors: types.UniTuple) -> Emitted:
    one = _store(pointer, _member(vectors, VectorType))

    def emit(context: Context, builder: Builder, first: Value, step: Value, values: Value) -> None:
        places = _places(context, builder, first, step, stride, len(vectors))
        for place, value in zip(places, cgutils.unpack_tuple(builder, values), strict=True):
            one.emit(context, builder, place, value)

    return Emitted(types.none, emit)


@primitive(_store_each)
def store_each(pointer: Pointer[Element], stride: int, vectors: Sequence[Vector]) -> None:
    """Store vectors `stride` elements apart."""


def _fma_each(factor: VectorType, vectors: types.UniTuple, sums: types.UniTuple) -> Emitted:
    if len(vectors) != len(sums):
        raise KernelError("the two tuples must have the same length")
    one = _fma(factor, _member(vectors, VectorType), _member(sums, VectorType))
    result = types.UniTuple(one.result, len(sums))

    def emit(context: Context, builder: Builder, shared: Value, *stacks: Value) -> Value:
        pairs = zip(*(cgutils.unpack_tuple(builder, stack) for stack in stacks), strict=True)
        return context.make_tuple(builder, result, [one.emit(context, builder, shared, *pair) for pair in pairs])

    return Emitted(result, emit)


@primitive(_fma_each)
def fma_each(factor: Vector, vectors: Sequence[Vector], sums: Sequence[Vector]) -> Sequence[Vector]:
    """Add `factor` times each vector to its sum."""
