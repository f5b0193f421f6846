"""A kernel's first argument: one thread's share of a launch.

``for item in task`` claims the launch's items. A thread starts on a contiguous range of its own, so that threads do
not fault the same pages, and then helps the others. A result must not depend on which thread takes which item.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.extending import models, register_model

from .functions import Emitted, inline, primitive
from .numbers import I64
from .views import Pointer

# The words at the start of a launch's context, which all threads share.
FLAGGED, FAILED, ITEMS, THREADS, COUNTERS, HEADER_WORDS = range(6)
# Each thread's counter has a cache line to itself.
COUNTER_WORDS = 8
# The words of one thread's task.
CONTEXT, RANGE, RANGES_DONE, NEWEST_BLOCK, TASK_WORDS = range(5)

_WORDS = Pointer(types.int64)
_ALIGNMENT = 64


class Task(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("task", types.int64)


@register_model(Task)
class _TaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, task: Task) -> None:
        super().__init__(manager, task, I64.as_pointer())


def word(builder: Any, words: Any, index: int) -> Any:
    return builder.gep(words, [I64(index)])


def c_function(builder: Any, name: str, result: ir.Type, *args: Any) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


@primitive
def flag(task: Task) -> Emitted:
    """Mark the launch as flagged, so that the launcher can raise."""

    def emit(context: Any, builder: Any, words: Any) -> None:
        shared = builder.inttoptr(builder.load(word(builder, words, CONTEXT)), words.type)
        builder.store_atomic(I64(1), word(builder, shared, FLAGGED), "monotonic", 8)

    return Emitted(types.none, emit)


@primitive
def scratch(task: Task, like: Any, count: Any) -> Emitted:
    """Aligned, uninitialised room for `count` elements of a dtype, or of an example value's type.

    It lasts until the kernel returns, so take it before the loop. If there is none, the launch raises MemoryError.
    """
    pointer = Pointer(like.dtype if isinstance(like, types.NumberClass) else like)

    def emit(context: Any, builder: Any, words: Any, _: Any, count_value: Any) -> Any:
        element_bytes = context.get_abi_sizeof(context.get_value_type(pointer.element))
        size = builder.mul(context.cast(builder, count_value, count, types.int64), I64(element_bytes))
        block = c_function(builder, "malloc", cgutils.voidptr_t, builder.add(size, I64(2 * _ALIGNMENT)))
        with builder.if_then(cgutils.is_null(builder, block), likely=False):
            context.call_conv.return_exc(builder)
        # The blocks form a list through their first words.
        newest, address = word(builder, words, NEWEST_BLOCK), builder.ptrtoint(block, I64)
        builder.store(builder.load(newest), builder.bitcast(block, words.type))
        builder.store(address, newest)
        aligned = builder.and_(builder.add(address, I64(_ALIGNMENT + 7)), I64(-_ALIGNMENT))
        return builder.inttoptr(aligned, context.get_value_type(pointer))

    return Emitted(pointer, emit)


def free_scratch(builder: Any, words: Any) -> None:
    newest = word(builder, words, NEWEST_BLOCK)
    test, release, done = (builder.append_basic_block(name) for name in ("test", "release", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    block = builder.inttoptr(builder.load(newest), words.type)
    builder.cbranch(cgutils.is_null(builder, block), done, release)
    builder.position_at_end(release)
    builder.store(builder.load(block), newest)
    c_function(builder, "free", ir.VoidType(), builder.bitcast(block, cgutils.voidptr_t))
    builder.branch(test)
    builder.position_at_end(done)


@primitive
def _words_at(address: Any) -> Emitted:
    return Emitted(_WORDS, lambda context, builder, value: builder.inttoptr(value, I64.as_pointer()))


@primitive
def _increment(counter: Pointer) -> Emitted:
    return Emitted(
        types.int64, lambda context, builder, address: builder.atomic_rmw("add", address, I64(1), "monotonic")
    )


@inline
def _claim(task: Any) -> int:
    shared = _words_at(task[CONTEXT])
    items, threads = shared[ITEMS], shared[THREADS]
    while task[RANGES_DONE] < threads:
        owner = task[RANGE]
        item = owner * items // threads + _increment(shared + shared[COUNTERS] + owner * COUNTER_WORDS)
        if item < (owner + 1) * items // threads:
            return item
        task[RANGE] = (owner + 1) % threads
        task[RANGES_DONE] += 1
    return -1


@lower_builtin("iternext", Task)
@iternext_impl(RefType.UNTRACKED)
def _next_item(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    item = context.get_function(_claim, types.int64(_WORDS))(builder, args)
    result.set_valid(builder.icmp_signed(">=", item, I64(0)))
    result.yield_(item)
