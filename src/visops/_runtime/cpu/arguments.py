"""A kernel's arguments as 8-byte words, and their kinds, which decide what is compiled.

A CPU tensor arrives as a view, and an int, float or bool as int64, float64 or boolean. None, `Lanes`, a
``torch.dtype`` and a subroutine are compile-time constants. A tuple or named tuple of all these but bool stays one,
and a list of one kind of them arrives as a pointer to its entries.
"""

import ctypes
import functools
import struct
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import torch
from numba import types
from numba.core import registry
from torch import Tensor

from .numbers import element_type
from .simd import Lanes
from .views import Pointer, View


class Packed:
    """A tuple without tensors or lists, flattened once. Flattening is most of what a small launch costs."""

    def __init__(self, settings: tuple[Any, ...]) -> None:
        self.words: list[Any] = []
        self.kind = _intern(*flatten([settings], self.words, []))


class _Interned:
    """A kind that hashes at once."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind


_intern = functools.cache(_Interned)


def flatten(arguments: Sequence[Any], words: list[Any], tables: list[Any]) -> tuple[Any, ...]:
    """Append the arguments' words, and return their kinds. `tables` keeps the lists' memory alive."""
    kinds: list[Any] = []
    for argument in arguments:
        kind: Any = type(argument)
        if kind is int or kind is float or kind is bool:
            words.append(argument)
        elif kind is Packed:
            words += argument.words
            kind = argument.kind
        elif isinstance(argument, tuple):
            kind = kind, *flatten(argument, words, tables)
        elif kind is list:
            entries: list[Any] = []
            (entry_kind,) = set(flatten(argument, entries, tables))
            new_table, pack_into = _table_format(entry_kind, len(argument))
            tables.append(table := new_table())
            pack_into(table, 0, *entries)
            words.append(ctypes.addressof(table))
            kind = list, entry_kind
        elif issubclass(kind, Tensor):
            strides = argument.stride()
            words += argument.data_ptr(), *argument.shape, *strides
            kind = Tensor, argument.dtype, len(strides)
        else:
            words.append(0)
            kind = argument
        kinds.append(kind)
    return tuple(kinds)


def expanded(kind: Any) -> Any:
    """A kind with those of `Packed` arguments spelled out, as the functions below need it."""
    if isinstance(kind, _Interned):
        return expanded(kind.kind)
    return tuple(map(expanded, kind)) if isinstance(kind, tuple) else kind


def parts(kind: Any) -> Iterator[Any]:
    """What a kind is made of, with each tuple's length before its parts."""
    if isinstance(kind, tuple):
        yield len(kind)
        for part in kind:
            yield from parts(part)
    else:
        yield kind


def word_format(kind: Any) -> str:
    if not isinstance(kind, tuple):
        return "d" if kind is float else "q"
    container, *members = kind
    if container is Tensor:
        return "q" * (1 + 2 * members[1])
    return "q" if container is list else "".join(map(word_format, members))


def numba_type(kind: Any) -> Any:
    if isinstance(kind, Lanes):
        return kind
    if isinstance(kind, torch.dtype):
        return types.NumberClass(element_type(kind))
    if isinstance(kind, FunctionType):
        return registry.cpu_target.typing_context.resolve_value_type(kind)
    if not isinstance(kind, tuple):
        return {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}[kind]
    container, *members = kind
    if container is Tensor:
        return View(element_type(members[0]), members[1])
    if container is list:
        return Pointer(numba_type(members[0]))
    assert bool not in members, "a bool in a tuple does not fill a word"
    return types.BaseTuple.from_types(
        list(map(numba_type, members)), container if hasattr(container, "_fields") else None
    )


@functools.lru_cache(maxsize=256)
def _table_format(kind: Any, count: int) -> tuple[Any, Callable[..., None]]:
    layout = struct.Struct(word_format(kind) * count)
    return ctypes.c_int64 * (layout.size // 8), layout.pack_into
