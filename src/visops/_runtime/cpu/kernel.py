"""A kernel, compiled when it first meets each combination of argument types."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import registry
from numba.core.compiler_lock import global_compiler_lock

from .. import forking
from . import assemble, cache
from .arguments import Argument, Kind, Table, Word, expanded, flatten, numba_type, word_format
from .fingerprint import fingerprint
from .launch import Code, Launch

forking.wait_for(global_compiler_lock)


class Kernel:
    """A function of ``(task, *arguments)``, compiled for each combination of argument types that it meets.

    ``kernel(items, *arguments)`` runs it on up to one thread per item, or on at most `threads`. The `arguments` module
    says what they may be.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._variants: dict[tuple[Kind, ...], Code] = {}

    def __call__(self, items: int, *arguments: Argument, threads: int | None = None) -> Launch:
        words: list[Word] = []
        tables: list[Table] = []
        kinds = flatten(arguments, words, tables)
        return Launch(self._variants.get(kinds) or self._compile(kinds), items, threads or items, words, tables)

    def _compile(self, kinds: tuple[Kind, ...]) -> Code:
        with forking.first_call:
            if kinds not in self._variants:
                spelled_out = expanded(kinds)
                key = fingerprint(self._function, spelled_out)
                code = cache.fetch(self._function.__name__.strip("_"), key, lambda: self._build(spelled_out))
                words = "".join(map(word_format, spelled_out))
                self._variants[kinds] = Code(self._function.__name__, assemble.load(code), words)
            return self._variants[kinds]

    def _build(self, kinds: tuple[Kind, ...]) -> bytes:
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
