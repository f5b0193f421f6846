"""Launching a kernel on PyTorch's own threads."""

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import llvmlite
import numba
import torch
from numba import types
from numba.core import registry
from numba.core.compiler_lock import global_compiler_lock
from torch import Tensor

from . import assemble, cache, target, task
from .numbers import element_type
from .simd import Lanes
from .views import Pointer, View

# Part of PyTorch's stable C interface. It obeys torch.set_num_threads and starts no second pool.
_parallel_for = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__).torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 2

_compiling = threading.RLock()
if sys.platform != "win32":
    # A child forked in the middle of a compilation would inherit its locks, held for ever.
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


class _Variant(NamedTuple):
    address: int
    pack_into: Callable[..., None]
    words: int


class Kernel:
    """A function of ``(task, *arguments)``, compiled for each combination of argument types that it meets.

    ``kernel(items, *arguments)`` runs it on up to one thread per item, and returns whether any called `flag`.

    A CPU tensor arrives as a view, and an int, float or bool as int64, float64 or boolean. None, `Lanes`, a
    ``torch.dtype`` and a subroutine are compile-time constants. A tuple or named tuple of all these but bool stays
    one, and a list of one kind of them arrives as a pointer to its entries.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._variants: dict[tuple[Any, ...], _Variant] = {}

    def __call__(self, items: int, *arguments: Any) -> bool:
        if items == 0:
            return False
        words: list[Any] = []
        tables: list[Any] = []
        kinds = _flatten(arguments, words, tables)
        variant = self._variants.get(kinds) or self._compile(kinds)
        threads = min(items, torch.get_num_threads())
        context = (ctypes.c_int64 * (variant.words + (threads + 1) * task.COUNTER_WORDS))()
        address = ctypes.addressof(context)
        counters = address + 8 * (variant.words + task.COUNTER_WORDS)
        variant.pack_into(context, 0, 0, 0, items, threads, counters, *words)
        _parallel_for(0, threads, 1, variant.address, address)
        if context[task.FAILED]:
            raise MemoryError(f"visops: {self._function.__name__} could not allocate its working memory")
        return context[task.FLAGGED] != 0

    def _compile(self, kinds: tuple[Any, ...]) -> _Variant:
        with _compiling:
            if kinds not in self._variants:
                parts = list(_parts((self._function, kinds)))
                functions = [part for part in parts if isinstance(part, FunctionType)]
                names = [f"{part.__module__}.{part.__qualname__}" if part in functions else part for part in parts]
                sources = cache.source_digest([__name__, *(function.__module__ for function in functions)])
                tools = numba.__version__, llvmlite.__version__, target.TRIPLE, target.CPU_NAME, target.FEATURES
                key = str((names, sources, tools))
                code = cache.fetch(self._function.__name__.strip("_"), key, lambda: self._build(kinds))
                layout = struct.Struct("q" * task.HEADER_WORDS + "".join(map(_format, kinds)))
                self._variants[kinds] = _Variant(assemble.load(code), layout.pack_into, layout.size // 8)
            return self._variants[kinds]

    def _build(self, kinds: tuple[Any, ...]) -> bytes:
        with global_compiler_lock:
            registry.cpu_target.typing_context.refresh()
            registry.cpu_target.target_context.refresh()
            return assemble.object_code(self._function, [_numba_type(kind) for kind in kinds])


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)


def _flatten(arguments: Sequence[Any], words: list[Any], tables: list[Any]) -> tuple[Any, ...]:
    """Append the arguments' 8-byte words, and return their kinds. `tables` keeps the lists' memory alive."""
    kinds: list[Any] = []
    for argument in arguments:
        kind: Any = type(argument)
        if kind is int or kind is float or kind is bool:
            words.append(argument)
        elif isinstance(argument, Tensor):
            strides = argument.stride()
            words += argument.data_ptr(), *argument.shape, *strides
            kind = Tensor, argument.dtype, len(strides)
        elif isinstance(argument, tuple):
            kind = kind, *_flatten(argument, words, tables)
        elif kind is list:
            entries: list[Any] = []
            (entry_kind,) = set(_flatten(argument, entries, tables))
            tables.append((ctypes.c_int64 * len(entries))())
            struct.pack_into(_format(entry_kind) * len(argument), tables[-1], 0, *entries)
            words.append(ctypes.addressof(tables[-1]))
            kind = list, entry_kind
        else:
            words.append(0)
            kind = argument
        kinds.append(kind)
    return tuple(kinds)


def _parts(kind: Any) -> Iterator[Any]:
    if isinstance(kind, tuple):
        yield len(kind)
        for part in kind:
            yield from _parts(part)
    else:
        yield kind


def _format(kind: Any) -> str:
    if not isinstance(kind, tuple):
        return "d" if kind is float else "q"
    container, *parts = kind
    if container is Tensor:
        return "q" * (1 + 2 * parts[1])
    return "q" if container is list else "".join(map(_format, parts))


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, Lanes):
        return kind
    if isinstance(kind, torch.dtype):
        return types.NumberClass(element_type(kind))
    if isinstance(kind, FunctionType):
        return registry.cpu_target.typing_context.resolve_value_type(kind)
    if not isinstance(kind, tuple):
        return {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}[kind]
    container, *parts = kind
    if container is Tensor:
        return View(element_type(parts[0]), parts[1])
    if container is list:
        return Pointer(_numba_type(parts[0]))
    assert bool not in parts, "a bool in a tuple does not fill a word"
    return types.BaseTuple.from_types(
        [_numba_type(part) for part in parts], container if hasattr(container, "_fields") else None
    )
