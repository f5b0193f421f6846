"""A kernel's first argument: one thread's share of a launch.

``for item in task`` claims the launch's items. A thread starts on a contiguous range of its own, so that threads do
not fault the same pages, and then helps the others. A result must not depend on which thread takes which item.
"""
# mypy: disable-error-code="empty-body"

from collections.abc import Sequence

from numba.core import types
from numba.core.datamodel import DataModelManager
from numba.core.imputils import RefType, _IternextResult, iternext_impl, lower_builtin
from numba.core.typing import Signature
from numba.extending import models, register_model

from .annotations import Pointer, Task
from .numbers import I64
from .primitives import Builder, Context, Emitted, Value, primitive
from .subroutines import inline
from .views import PointerType

# The words at the start of a launch's context, which all threads share.
FLAGGED, FAILED, ITEMS, THREADS, COUNTERS, HEADER_WORDS = range(6)
# Why a launch failed. Any other reason is the positive status of one of Numba's own checks.
OUT_OF_MEMORY, OVERRAN = -1, -4
# Each thread's counter has a cache line to itself.
COUNTER_WORDS = 8
# The words of one thread's task.
CONTEXT, RANGE, RANGES_DONE, NEWEST_BLOCK, TASK_WORDS = range(5)

_WORDS = PointerType(types.int64)


class TaskType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("task", types.int64)


@register_model(TaskType)
class _TaskModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, task: TaskType) -> None:
        super().__init__(manager, task, I64.as_pointer())


def word(builder: Builder, words: Value, index: int) -> Value:
    return builder.gep(words, [I64(index)])


def _share(builder: Builder, words: Value, index: int, value: Value) -> None:
    shared = builder.inttoptr(builder.load(word(builder, words, CONTEXT)), words.type)
    builder.store_atomic(value, word(builder, shared, index), "monotonic", 8)


def fail(builder: Builder, words: Value, reason: Value) -> None:
    _share(builder, words, FAILED, reason)


def _flag(task: TaskType) -> Emitted:
    return Emitted(types.none, lambda _, builder, words: _share(builder, words, FLAGGED, I64(1)))


@primitive(_flag)
def flag(task: Task) -> None:
    """Mark the launch as flagged, so that the launcher can raise."""


def _to_pointer(address: types.Integer) -> Emitted:
    return Emitted(_WORDS, lambda _, builder, value: builder.inttoptr(value, I64.as_pointer()))


@primitive(_to_pointer)
def _words_at(address: int) -> Pointer[int]:
    """An address as a pointer."""


def _atomic_add(counter: PointerType) -> Emitted:
    return Emitted(types.int64, lambda _, builder, address: builder.atomic_rmw("add", address, I64(1), "monotonic"))


@primitive(_atomic_add)
def _increment(counter: Pointer[int]) -> int:
    """Add one atomically, and return the value before."""


@inline
def _claim(task: Pointer[int]) -> int:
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


@lower_builtin("iternext", TaskType)
@iternext_impl(RefType.UNTRACKED)
def _next_item(
    context: Context, builder: Builder, signature: Signature, args: Sequence[Value], result: _IternextResult
) -> None:
    item = context.get_function(_claim, types.int64(_WORDS))(builder, args)
    result.set_valid(builder.icmp_signed(">=", item, I64(0)))
    result.yield_(item)
