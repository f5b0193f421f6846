"""How kernels see memory. Nothing is bounds-checked, and a negative index does not wrap.

A tensor arrives as a view, with ``shape`` and ``strides`` (in elements). ``view[i, j]`` is an element or, with fewer
indices than dimensions, a view. ``at(view, i, j)`` is a pointer, which is indexed and moved (``pointer + n``) in
elements. Both have ``dtype``, the type that their elements read as (float32 for the half types), and ``stored``.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from .functions import Emitted, extend, inline, primitive
from .numbers import I32, Half, call_llvm, convert, widened

_CACHE_LINE = 64


class Pointer(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"pointer({element})")


class View(types.Type):
    def __init__(self, element: Any, ndim: int) -> None:
        self.element, self.ndim = element, ndim
        super().__init__(f"view({element}, {ndim})")


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: Pointer) -> None:
        super().__init__(manager, pointer, manager.lookup(pointer.element).get_value_type().as_pointer())


@register_model(View)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: View) -> None:
        sizes = types.UniTuple(types.int64, view.ndim)
        super().__init__(manager, view, [("data", Pointer(view.element)), ("shape", sizes), ("strides", sizes)])


def attributes(owner: type, rule: Any) -> None:
    """Give a type the attributes for which ``rule(type, name)`` returns an `Emitted`."""

    def resolve(self: Any, typ: Any, name: str) -> Any:
        emitted = rule(typ, name)
        return emitted and emitted.result

    infer_getattr(type(rule.__name__, (AttributeTemplate,), {"key": owner, "generic_resolve": resolve}))
    lower_getattr_generic(owner)(
        lambda context, builder, typ, value, name: rule(typ, name).emit(context, builder, value)
    )


def compile_time(typ: Any) -> Emitted:
    """A value that is all in its type."""
    return Emitted(typ, lambda context, builder, *values: context.get_dummy_value())


def _attribute(memory: View | Pointer, name: str) -> Emitted | None:
    if name == "dtype":
        return compile_time(types.NumberClass(widened(memory.element)))
    if name == "stored":
        return compile_time(types.NumberClass(memory.element))
    if isinstance(memory, View) and name in ("shape", "strides"):
        field = 1 if name == "shape" else 2
        return Emitted(types.UniTuple(types.int64, memory.ndim), lambda _, builder, v: builder.extract_value(v, field))
    return None


attributes(View, _attribute)
attributes(Pointer, _attribute)


def _index_types(index: Any) -> tuple[Any, ...]:
    return index.types if isinstance(index, types.Tuple | types.UniTuple) else (index,)


def _address(context: Any, builder: Any, memory: Any, value: Any, index: Any, index_value: Any) -> Any:
    values = cgutils.unpack_tuple(builder, index_value) if isinstance(index, types.BaseTuple) else [index_value]
    steps = [context.cast(builder, v, typ, types.int64) for v, typ in zip(values, _index_types(index), strict=True)]
    if isinstance(memory, Pointer):
        return builder.gep(value, steps, inbounds=False)
    address = builder.extract_value(value, 0)
    for dim, step in enumerate(steps):
        address = builder.gep(address, [builder.mul(step, builder.extract_value(value, [2, dim]))])
    return address


@primitive
def at(view: View, *indices: Any) -> Emitted:
    """A pointer to an element. Indices left out at the end are 0."""

    def emit(context: Any, builder: Any, value: Any, *values: Any) -> Any:
        index = types.Tuple(indices)
        return _address(context, builder, view, value, index, context.make_tuple(builder, index, values))

    return Emitted(Pointer(view.element), emit)


@inline
def pixel_stride(dense: Any) -> int:
    """The stride between the pixels of a contiguous or channels-last ``(N, C, H, W)`` view, numbered row by row."""
    return dense.strides[3] if dense.shape[3] > 1 else dense.strides[2]


@primitive
def prefetch(pointer: Pointer, lanes: Any = None) -> Emitted:
    """Start to bring in a cache line, or those of a vector of `lanes`. Any address is safe."""
    size = 1 if lanes is None else lanes.count * pointer.element.bitwidth // 8

    def emit(context: Any, builder: Any, address: Any, _: Any = None) -> None:
        for offset in range(0, size, _CACHE_LINE):
            line = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [I32(offset)])
            call_llvm(builder, "prefetch", ir.VoidType(), [line, I32(0), I32(3), I32(1)], [line.type])

    return Emitted(types.none, emit)


def _read(memory: Any, index: Any) -> Emitted:
    used = len(_index_types(index))

    def element(context: Any, builder: Any, value: Any, index_value: Any) -> Any:
        stored = builder.load(_address(context, builder, memory, value, index, index_value))
        return convert(context, builder, stored, memory.element, widened(memory.element))

    if isinstance(memory, Pointer) or used == memory.ndim:
        return Emitted(widened(memory.element), element)
    rest = View(memory.element, memory.ndim - used)

    def subview(context: Any, builder: Any, value: Any, index_value: Any) -> Any:
        tails = (cgutils.unpack_tuple(builder, builder.extract_value(value, field))[used:] for field in (1, 2))
        data = _address(context, builder, memory, value, index, index_value)
        return cgutils.make_anonymous_struct(builder, [data, *(cgutils.pack_array(builder, tail) for tail in tails)])

    return Emitted(rest, subview)


def _write(memory: Any, index: Any, item: Any) -> Emitted | None:
    def emit(context: Any, builder: Any, value: Any, index_value: Any, item_value: Any) -> None:
        if isinstance(memory.element, types.Number | Half):
            item_value = convert(context, builder, item_value, item, memory.element)
        else:
            item_value = context.cast(builder, item_value, item, memory.element)
        builder.store(item_value, _address(context, builder, memory, value, index, index_value))

    return Emitted(types.none, emit) if isinstance(memory, Pointer) or len(_index_types(index)) == memory.ndim else None


def _move(pointer: Pointer, steps: Any) -> Emitted:
    return Emitted(pointer, lambda context, builder, value, n: _address(context, builder, pointer, value, steps, n))


_INDEXED = [(Pointer, types.Integer), (View, types.Integer), (View, types.BaseTuple)]
extend(operator.getitem, _read, *_INDEXED)
extend(operator.setitem, _write, *((*pattern, types.Any) for pattern in _INDEXED))
extend(operator.add, _move, (Pointer, types.Integer))
extend(operator.iadd, _move, (Pointer, types.Integer))
