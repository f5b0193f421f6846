"""Launching a kernel on PyTorch's own threads."""

import ctypes
import gc
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple

import llvmlite
import numba
import torch
from numba.core import registry
from numba.core.compiler_lock import global_compiler_lock

from . import assemble, cache, target, task
from .arguments import expanded, flatten, numba_type, parts, word_format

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
    run_alone: Callable[..., None]
    pack_into: Callable[..., None]
    words: int


class Kernel:
    """A function of ``(task, *arguments)``, compiled for each combination of argument types that it meets.

    ``kernel(items, *arguments)`` runs it on up to one thread per item, and returns whether any called `flag`.
    The `arguments` module says what they may be.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._variants: dict[tuple[Any, ...], _Variant] = {}

    def __call__(self, items: int, *arguments: Any) -> bool:
        if items == 0:
            return False
        words: list[Any] = []
        tables: list[Any] = []
        kinds = flatten(arguments, words, tables)
        variant = self._variants.get(kinds) or self._compile(kinds)
        threads = 1 if items == 1 else min(items, torch.get_num_threads())
        context = (ctypes.c_int64 * (variant.words + (threads + 1) * task.COUNTER_WORDS))()
        address = ctypes.addressof(context)
        counters = address + 8 * (variant.words + task.COUNTER_WORDS)
        variant.pack_into(context, 0, 0, 0, items, threads, counters, *words)
        if threads == 1:
            variant.run_alone(None, None, context)
        else:
            _parallel_for(0, threads, 1, variant.address, address)
        if context[task.FAILED]:
            raise MemoryError(f"visops: {self._function.__name__} could not allocate its working memory")
        return context[task.FLAGGED] != 0

    def _compile(self, kinds: tuple[Any, ...]) -> _Variant:
        with _compiling:
            if kinds not in self._variants:
                spelled_out = expanded(kinds)
                pieces = list(parts((self._function, spelled_out)))
                functions = [part for part in pieces if isinstance(part, FunctionType)]
                names = [f"{part.__module__}.{part.__qualname__}" if part in functions else part for part in pieces]
                sources = cache.source_digest([__name__, *(function.__module__ for function in functions)])
                tools = numba.__version__, llvmlite.__version__, target.TRIPLE, target.CPU_NAME, target.FEATURES
                key = str((names, sources, tools))
                code = cache.fetch(self._function.__name__.strip("_"), key, lambda: self._build(spelled_out))
                layout = struct.Struct("q" * task.HEADER_WORDS + "".join(map(word_format, spelled_out)))
                address = assemble.load(code)
                self._variants[kinds] = _Variant(
                    address, ctypes.CFUNCTYPE(None)(address), layout.pack_into, layout.size // 8
                )
            return self._variants[kinds]

    def _build(self, kinds: tuple[Any, ...]) -> bytes:
        with global_compiler_lock, _collector_paused():
            registry.cpu_target.typing_context.refresh()
            registry.cpu_target.target_context.refresh()
            return assemble.object_code(self._function, [numba_type(kind) for kind in kinds])


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects that the garbage collector would walk all of PyTorch's several times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
