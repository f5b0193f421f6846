"""A kernel's working memory, and the guards that tests put around it."""
# mypy: disable-error-code="empty-body"

import os
from typing import overload

from llvmlite import ir
from numba.core import cgutils, types

from .annotations import DType, Element, Pointer, Task
from .numbers import I8, I64
from .primitives import Builder, Context, Emitted, NumbaType, Value, primitive
from .task import NEWEST_BLOCK, OVERRAN, TaskType, fail, word
from .views import PointerType

# Kernels are compiled with the guards or without, so they cost nothing when they are off.
GUARDED = os.environ.get("VISOPS_GUARD_SCRATCH") == "1"
# Twice the longest vector in use.
_GUARD_BYTES = 1024 if GUARDED else 0
# Kernels often write 0 and -1, so a guard holds neither. Fresh memory reads as NaN or -1.
_GUARD, _FRESH = 0xA5, 0xFF
_ALIGNMENT = 64
# A block starts with these words. Only guards need the last two.
_PREVIOUS, _START, _END = range(3)
_HEADER_BYTES = 24 if GUARDED else 8


def _c_function(builder: Builder, name: str, result: ir.Type, *args: Value) -> Value:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _scratch(task: TaskType, like: NumbaType, count: types.Integer) -> Emitted:
    pointer = PointerType(like.dtype if isinstance(like, types.NumberClass) else like)

    def emit(context: Context, builder: Builder, words: Value, _: Value, count_value: Value) -> Value:
        element_bytes = context.get_abi_sizeof(context.get_value_type(pointer.element))
        size = builder.mul(context.cast(builder, count_value, count, types.int64), I64(element_bytes))
        with_margins = builder.add(size, I64(2 * (_ALIGNMENT + _GUARD_BYTES)))
        block = _c_function(builder, "malloc", cgutils.voidptr_t, with_margins)
        with builder.if_then(cgutils.is_null(builder, block), likely=False):
            context.call_conv.return_exc(builder)
        newest, address = word(builder, words, NEWEST_BLOCK), builder.ptrtoint(block, I64)
        header = builder.bitcast(block, words.type)
        builder.store(builder.load(newest), word(builder, header, _PREVIOUS))
        builder.store(address, newest)
        start = builder.and_(builder.add(address, I64(_HEADER_BYTES + _GUARD_BYTES + _ALIGNMENT - 1)), I64(-_ALIGNMENT))
        if GUARDED:
            _lay_guards(builder, header, start, size)
        return builder.inttoptr(start, context.get_value_type(pointer))

    return Emitted(pointer, emit)


@overload
def scratch(task: Task, like: DType[Element], count: int) -> Pointer[Element]: ...
@overload
def scratch(task: Task, like: Element, count: int) -> Pointer[Element]: ...
@primitive(_scratch)
def scratch(task: Task, like: DType[Element] | Element, count: int) -> Pointer[Element]:
    """Aligned, uninitialised room for `count` elements of a dtype, or of an example value's type.

    It lasts until the kernel returns, so take it before the loop. If there is none, the launch raises MemoryError.
    """


def free_scratch(builder: Builder, words: Value) -> None:
    newest = word(builder, words, NEWEST_BLOCK)
    test, release, done = (builder.append_basic_block(name) for name in ("test", "release", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    header = builder.inttoptr(builder.load(newest), words.type)
    builder.cbranch(cgutils.is_null(builder, header), done, release)
    builder.position_at_end(release)
    if GUARDED:
        _check_guards(builder, words, header)
    builder.store(builder.load(word(builder, header, _PREVIOUS)), newest)
    _c_function(builder, "free", ir.VoidType(), builder.bitcast(header, cgutils.voidptr_t))
    builder.branch(test)
    builder.position_at_end(done)


def _guards(builder: Builder, header: Value) -> list[Value]:
    start, end = (builder.load(word(builder, header, index)) for index in (_START, _END))
    return [builder.inttoptr(each, cgutils.voidptr_t) for each in (builder.sub(start, I64(_GUARD_BYTES)), end)]


def _lay_guards(builder: Builder, header: Value, start: Value, size: Value) -> None:
    builder.store(start, word(builder, header, _START))
    builder.store(builder.add(start, size), word(builder, header, _END))
    cgutils.memset(builder, builder.inttoptr(start, cgutils.voidptr_t), size, _FRESH)
    for guard in _guards(builder, header):
        cgutils.memset(builder, guard, I64(_GUARD_BYTES), _GUARD)


def _check_guards(builder: Builder, words: Value, header: Value) -> None:
    for guard in _guards(builder, header):
        with cgutils.for_range(builder, I64(_GUARD_BYTES)) as loop:
            byte = builder.load(builder.gep(guard, [loop.index]))
            with builder.if_then(builder.icmp_unsigned("!=", byte, I8(_GUARD)), likely=False):
                fail(builder, words, I64(OVERRAN))
