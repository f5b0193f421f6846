"""A kernel, compiled when it first meets each combination of argument types."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import llvmlite
import numba
from numba.core import registry
from numba.core.compiler_lock import global_compiler_lock

from .. import forking
from . import assemble, cache, target
from .arguments import expanded, flatten, numba_type, parts, word_format
from .launch import Code, Launch

forking.wait_for(global_compiler_lock)


class Kernel:
    """A function of ``(task, *arguments)``, compiled for each combination of argument types that it meets.

    ``kernel(items, *arguments)`` runs it on up to one thread per item. The `arguments` module says what they may be.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._variants: dict[tuple[Any, ...], Code] = {}

    def __call__(self, items: int, *arguments: Any) -> Launch:
        words: list[Any] = []
        tables: list[Any] = []
        kinds = flatten(arguments, words, tables)
        return Launch(self._variants.get(kinds) or self._compile(kinds), items, words, tables)

    def _compile(self, kinds: tuple[Any, ...]) -> Code:
        with forking.first_call:
            if kinds not in self._variants:
                spelled_out = expanded(kinds)
                pieces = list(parts((self._function, spelled_out)))
                functions = [part for part in pieces if isinstance(part, FunctionType)]
                names = [f"{part.__module__}.{part.__qualname__}" if part in functions else part for part in pieces]
                sources = cache.source_digest([__name__, *(function.__module__ for function in functions)])
                tools = numba.__version__, llvmlite.__version__, target.TRIPLE, target.CPU_NAME, target.FEATURES
                key = str((names, sources, tools))
                code = cache.fetch(self._function.__name__.strip("_"), key, lambda: self._build(spelled_out))
                words = "".join(map(word_format, spelled_out))
                self._variants[kinds] = Code(self._function.__name__, assemble.load(code), words)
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
