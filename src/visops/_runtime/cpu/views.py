"""How kernels see memory: views of tensors, and pointers. Nothing is bounds-checked."""
# mypy: disable-error-code="empty-body"

import operator
from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import DataModelManager
from numba.extending import models, register_model

from .annotations import Element, Lanes, Pointer, View
from .numbers import I32, Half, bit_width, call_llvm, convert, widened
from .primitives import (
    Builder,
    Context,
    Emitted,
    KernelError,
    NumbaType,
    Value,
    compile_time,
    define,
    define_attributes,
    primitive,
)
from .promotion import check_assignable
from .subroutines import inline
from .vectors import LanesType

CACHE_LINE = 64
_DATA, _SHAPE, _STRIDES = range(3)


class PointerType(types.Type):
    def __init__(self, element: NumbaType) -> None:
        self.element = element
        super().__init__(f"pointer({element})")


class ViewType(types.Type):
    def __init__(self, element: NumbaType, ndim: int) -> None:
        self.element, self.ndim = element, ndim
        super().__init__(f"view({element}, {ndim})")


_Memory = PointerType | ViewType


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, pointer: PointerType) -> None:
        super().__init__(manager, pointer, manager.lookup(pointer.element).get_value_type().as_pointer())


@register_model(ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: DataModelManager, view: ViewType) -> None:
        sizes = types.UniTuple(types.int64, view.ndim)
        super().__init__(manager, view, [("data", PointerType(view.element)), ("shape", sizes), ("strides", sizes)])


def _dtypes(memory: _Memory) -> dict[str, Emitted]:
    return {
        "dtype": compile_time(types.NumberClass(widened(memory.element))),
        "stored": compile_time(types.NumberClass(memory.element)),
    }


def _view_attributes(view: ViewType) -> dict[str, Emitted]:
    sizes = types.UniTuple(types.int64, view.ndim)
    return _dtypes(view) | {
        "shape": Emitted(sizes, lambda _, builder, value: builder.extract_value(value, _SHAPE)),
        "strides": Emitted(sizes, lambda _, builder, value: builder.extract_value(value, _STRIDES)),
    }


define_attributes(PointerType, _dtypes)
define_attributes(ViewType, _view_attributes)


def _offset(memory: _Memory, *indices: NumbaType) -> Emitted:
    """The pointer at some leading indices."""
    if not all(isinstance(index, types.Integer) for index in indices):
        raise KernelError(f"indices must be integers, got {', '.join(map(str, indices))}")
    if isinstance(memory, ViewType) and len(indices) > memory.ndim:
        raise KernelError(f"{memory} takes at most {memory.ndim} indices, got {len(indices)}")

    def emit(context: Context, builder: Builder, value: Value, *values: Value) -> Value:
        steps = [context.cast(builder, v, typ, types.int64) for v, typ in zip(values, indices, strict=True)]
        if isinstance(memory, PointerType):
            return builder.gep(value, steps, inbounds=False)
        address = builder.extract_value(value, _DATA)
        for dim, step in enumerate(steps):
            address = builder.gep(address, [builder.mul(step, builder.extract_value(value, [_STRIDES, dim]))])
        return address

    return Emitted(PointerType(memory.element), emit)


def _element_address(memory: _Memory, index: NumbaType) -> Emitted:
    """The pointer to ``memory[index]``, where the index is an integer or a tuple."""
    is_tuple = isinstance(index, types.BaseTuple)
    indices: Sequence[NumbaType] = index.types if isinstance(index, types.Tuple | types.UniTuple) else [index]
    if isinstance(memory, ViewType) and len(indices) != memory.ndim:
        raise KernelError(f"an element of {memory} has {memory.ndim} indices, got {len(indices)}; see `subview`")
    pointer, offset = _offset(memory, *indices)

    def emit(context: Context, builder: Builder, value: Value, index_value: Value) -> Value:
        values = cgutils.unpack_tuple(builder, index_value) if is_tuple else [index_value]
        return offset(context, builder, value, *values)

    return Emitted(pointer, emit)


def _read(memory: _Memory, index: NumbaType) -> Emitted:
    address = _element_address(memory, index).emit

    def emit(context: Context, builder: Builder, value: Value, index_value: Value) -> Value:
        stored = builder.load(address(context, builder, value, index_value))
        return convert(context, builder, stored, memory.element, widened(memory.element))

    return Emitted(widened(memory.element), emit)


def _write(memory: _Memory, index: NumbaType, item: NumbaType) -> Emitted:
    address = _element_address(memory, index).emit
    holds_numbers = isinstance(memory.element, types.Number | Half)
    if holds_numbers and not isinstance(item, types.Integer | types.Float | types.Boolean):
        raise KernelError(f"an element of {memory} cannot be set to {item}")
    check_assignable(item, memory.element)

    def emit(context: Context, builder: Builder, value: Value, index_value: Value, item_value: Value) -> None:
        if holds_numbers:
            item_value = convert(context, builder, item_value, item, memory.element)
        else:
            item_value = context.cast(builder, item_value, item, memory.element)
        builder.store(item_value, address(context, builder, value, index_value))

    return Emitted(types.none, emit)


_INDEXED = [(PointerType, types.Number), (ViewType, types.Number), (ViewType, types.BaseTuple)]
define(operator.getitem, _read, *_INDEXED)
define(operator.setitem, _write, *((*pattern, NumbaType) for pattern in _INDEXED))
define(operator.add, _offset, (PointerType, types.Number))
define(operator.iadd, _offset, (PointerType, types.Number))


def _at(view: ViewType, *indices: types.Integer) -> Emitted:
    return _offset(view, *indices)


@primitive(_at)
def at(view: View[Element], *indices: int) -> Pointer[Element]:
    """A pointer to an element. Indices left out at the end are 0."""


def _subview(view: ViewType, *indices: types.Integer) -> Emitted:
    if len(indices) >= view.ndim:
        raise KernelError("at least one dimension must be left")
    offset = _offset(view, *indices).emit

    def emit(context: Context, builder: Builder, value: Value, *values: Value) -> Value:
        sizes = (cgutils.unpack_tuple(builder, builder.extract_value(value, field)) for field in (_SHAPE, _STRIDES))
        data = offset(context, builder, value, *values)
        tails = [cgutils.pack_array(builder, each[len(indices) :]) for each in sizes]
        return cgutils.make_anonymous_struct(builder, [data, *tails])

    return Emitted(ViewType(view.element, view.ndim - len(indices)), emit)


@primitive(_subview)
def subview(view: View[Element], *indices: int) -> View[Element]:
    """The view that is left when the first dimensions are fixed."""


@inline
def pixel_stride(dense: View[Element]) -> int:
    """The stride between the pixels of a contiguous or channels-last ``(N, C, H, W)`` view, numbered row by row."""
    return dense.strides[3] if dense.shape[3] > 1 else dense.strides[2]


def _prefetch(pointer: PointerType, lanes: LanesType | None = None) -> Emitted:
    size = 1 if lanes is None else lanes.count * bit_width(pointer.element) // 8

    def emit(context: Context, builder: Builder, address: Value, _: Value = None) -> None:
        for offset in range(0, size, CACHE_LINE):
            line = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [I32(offset)])
            call_llvm(builder, "prefetch", ir.VoidType(), [line, I32(0), I32(3), I32(1)], [line.type])

    return Emitted(types.none, emit)


@primitive(_prefetch)
def prefetch(pointer: Pointer[Element], lanes: Lanes = ...) -> None:
    """Start to bring in a cache line, or those of a vector of `lanes`. Any address is safe."""
