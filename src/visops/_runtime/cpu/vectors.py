"""The Numba types of SIMD vectors. LLVM maps one to AVX-512, AVX2, SSE or NEON, and a long one to several registers."""
# mypy: disable-error-code="empty-body"

import functools
import operator
import typing
from collections.abc import Iterable

import torch
from llvmlite import ir
from numba.core import types
from numba.core.datamodel import DataModelManager
from numba.extending import models, register_model

from . import target
from .annotations import DType, Lanes
from .numbers import I32, I64, bit_width, convert, element_type, widened
from .primitives import Builder, Context, Emitted, NumbaType, Value, compile_time, define, define_attributes, primitive


class LanesType(types.Dummy):
    """Outside a kernel it is the `Lanes` themselves, since there is nothing more to them."""

    def __init__(self, element: NumbaType, count: int) -> None:
        self.element, self.count = element, count
        self.dtype = typing.cast(DType, element)
        super().__init__(f"lanes({element}, {count})")


class VectorType(types.Type):
    def __init__(self, element: NumbaType, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"vector({element}, {count})")


register_model(LanesType)(models.OpaqueModel)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.count))


def _attributes(typ: LanesType | VectorType) -> dict[str, Emitted]:
    return {
        "count": Emitted(types.int64, lambda *_: I64(typ.count)),
        "dtype": compile_time(types.NumberClass(typ.element)),
        "lanes": compile_time(LanesType(typ.element, typ.count)),
    }


def _lane(vector: VectorType, index: types.Integer) -> Emitted:
    return Emitted(vector.element, lambda _, builder, value, lane: builder.extract_element(value, lane))


define_attributes(LanesType, _attributes)
define_attributes(VectorType, _attributes)
define(operator.getitem, _lane, (VectorType, types.Integer))


def element_of(typ: NumbaType) -> NumbaType:
    return typ.element if isinstance(typ, VectorType) else typ


def with_element(typ: NumbaType, element: NumbaType) -> NumbaType:
    """A scalar if `typ` is one, and else a vector as long."""
    return VectorType(element, typ.count) if isinstance(typ, VectorType) else element


def shuffle(builder: Builder, first: Value, second: Value, picks: Iterable[int]) -> Value:
    lanes = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def coerce(context: Context, builder: Builder, value: Value, source: NumbaType, to: NumbaType) -> Value:
    """A scalar or vector as the scalar or vector type `to`."""
    value = convert(context, builder, value, element_of(source), element_of(to))
    if isinstance(source, VectorType) or not isinstance(to, VectorType):
        return value
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), ir.Undefined), value, I32(0))
    return shuffle(builder, single, single, [0] * to.count)


def filling(element: NumbaType, registers: int) -> LanesType:
    return LanesType(element, registers * target.REGISTER_BYTES * 8 // bit_width(element))


@functools.cache
def lanes_for(dtype: torch.dtype, registers: int = 1) -> Lanes:
    """Outside a kernel: the lanes in which a tensor's elements, as a kernel reads them, fill some registers."""
    return filling(widened(element_type(dtype)), registers)


def lanes_of(dtype: torch.dtype, count: int) -> Lanes:
    """Outside a kernel: this many lanes for a tensor's elements."""
    return LanesType(widened(element_type(dtype)), count)


def _one_register(dtype: types.NumberClass) -> Emitted:
    return compile_time(filling(dtype.dtype, 1))


@primitive(_one_register)
def one_register(dtype: DType) -> Lanes:
    """The lanes of one register of this dtype."""


def _one_lane(dtype: types.NumberClass) -> Emitted:
    return compile_time(LanesType(dtype.dtype, 1))


@primitive(_one_lane)
def one_lane(dtype: DType) -> Lanes:
    """A single lane, so that the code for vectors can also take a remainder."""


def _retyped(lanes: LanesType, dtype: types.NumberClass) -> Emitted:
    return compile_time(LanesType(dtype.dtype, lanes.count))


@primitive(_retyped)
def retyped(lanes: Lanes, dtype: DType) -> Lanes:
    """As many lanes, of another dtype."""
