"""A kernel's arguments as 8-byte words, and their kinds, which decide what is compiled.

A CPU tensor arrives as a view, and an int, float or bool as int64, float64 or boolean. None, `Lanes`, a
``torch.dtype`` and a subroutine are compile-time constants. A tuple or named tuple of all these but bool stays one,
and a list of one kind of them arrives as a pointer to its entries.
"""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import torch
from numba.core import registry, types
from torch import Tensor
from torch.nn import Parameter

from .numbers import element_type
from .primitives import KernelError, NumbaType
from .vectors import LanesType
from .views import PointerType, ViewType

Word: TypeAlias = int | float
Table: TypeAlias = "ctypes.Array[ctypes.c_int64]"
# These two are told apart by `type`, which is faster than `isinstance` and which mypy cannot follow.
Argument: TypeAlias = Any
# A class, a compile-time constant, or a tuple of a container's class and its members' kinds.
Kind: TypeAlias = Any
_Settings = TypeVar("_Settings", bound=tuple[Argument, ...])


class _Flattened:
    def __init__(self, settings: tuple[Argument, ...]) -> None:
        self.words: list[Word] = []
        self.tables: list[Table] = []
        self.kind = _intern(*flatten([settings], self.words, self.tables))


def flattened(settings: _Settings) -> _Settings:
    """A tuple without tensors, only for passing to kernels. Flattening it is most of what a small launch costs."""
    return cast(_Settings, _Flattened(settings))


class _Interned:
    """A kind that hashes at once."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind


_intern = functools.cache(_Interned)


def flatten(arguments: Sequence[Argument], words: list[Word], tables: list[Table]) -> tuple[Kind, ...]:
    """Append the arguments' words, and return their kinds. `tables` keeps the lists' memory alive."""
    kinds: list[Kind] = []
    for argument in arguments:
        kind: Kind = type(argument)
        if kind is Tensor or kind is Parameter:
            strides = argument.stride()
            words.append(argument.data_ptr())
            words += argument.shape
            words += strides
            kind = Tensor, argument.dtype, len(strides)
        elif kind is int or kind is float or kind is bool:
            words.append(argument)
        elif argument is None:
            words.append(0)
            kind = None
        elif kind is _Flattened:
            words += argument.words
            tables += argument.tables
            kind = argument.kind
        elif issubclass(kind, tuple):
            kind = (kind,) + flatten(argument, words, tables)  # noqa: RUF005
        elif kind is list:
            entries: list[Word] = []
            new_table, pack_into, kind = _table_format(flatten(argument, entries, tables))
            tables.append(table := new_table())
            pack_into(table, 0, *entries)
            words.append(ctypes.addressof(table))
        elif issubclass(kind, Tensor):
            (kind,) = flatten([argument.as_subclass(Tensor)], words, tables)
        else:
            words.append(0)
            kind = argument
        kinds.append(kind)
    return tuple(kinds)


def expanded(kind: Kind) -> Kind:
    """A kind with those of `flattened` arguments spelled out, as the functions below need it."""
    if isinstance(kind, _Interned):
        return expanded(kind.kind)
    return tuple(map(expanded, kind)) if isinstance(kind, tuple) else kind


def word_format(kind: Kind) -> str:
    """A `struct` format in which ``Q`` marks each address that leads to a tensor's data."""
    if not isinstance(kind, tuple):
        return "d" if kind is float else "q"
    container, *members = kind
    if container is Tensor:
        return "Q" + "q" * 2 * members[1]
    words = "".join(map(word_format, members))
    return words if container is not list else "Q" if "Q" in words else "q"


def numba_type(kind: Kind) -> NumbaType:
    if isinstance(kind, LanesType):
        return kind
    if isinstance(kind, torch.dtype):
        return types.NumberClass(element_type(kind))
    if isinstance(kind, FunctionType):
        return registry.cpu_target.typing_context.resolve_value_type(kind)
    if not isinstance(kind, tuple):
        return {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}[kind]
    container, *members = kind
    if container is Tensor:
        return ViewType(element_type(members[0]), members[1])
    if container is list:
        return PointerType(numba_type(members[0]))
    if bool in members:
        raise KernelError("a bool in a tuple argument does not fill a word, so pass it as an int")
    return types.BaseTuple.from_types(
        list(map(numba_type, members)), container if hasattr(container, "_fields") else None
    )


@functools.lru_cache(maxsize=256)
def _table_format(kinds: tuple[Kind, ...]) -> tuple[type[Table], Callable[..., None], Kind]:
    """For a list with entries of these kinds: its buffer's type, the function that fills one, and its own kind."""
    (kind,) = set(kinds)
    layout = struct.Struct(word_format(kind) * len(kinds))
    return ctypes.c_int64 * (layout.size // 8), layout.pack_into, _intern((list, kind))
