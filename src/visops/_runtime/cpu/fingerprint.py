"""All that a kernel's machine code depends on, as text for the cache's key.

That is the whole folder of the language and of each function that the kernel reaches, and the value of each constant
that those functions name, because a constant may come from anywhere: another folder, or the environment.
"""

import enum
import functools
import hashlib
import importlib.resources
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType

import llvmlite
import numba
import numpy as np
import torch

from . import scratch, target
from .primitives import NumbaType
from .subroutines import SUBROUTINES

_PRINTABLE = int, float, complex, str, bytes, type(None), enum.Enum, np.generic, np.dtype, NumbaType, torch.dtype
# Numba compiles its own version of their functions, if any.
_LIBRARIES = {"numba", "numpy", "torch", *sys.stdlib_module_names}


def fingerprint(kernel: Callable[..., None], kinds: object) -> str:
    tools = sys.version_info[:2], numba.__version__, llvmlite.__version__
    settings = target.TRIPLE, target.CPU_NAME, target.FEATURES, scratch.GUARDED
    seen: set[object] = set()
    return str((tools, settings, _folder_digest(__package__), *_function(kernel, seen), *_value(kinds, (), seen)))


@functools.cache
def _folder_digest(package: str) -> str:
    """Of the modules that lie directly in a package, on a disk or in a zip file."""
    digest = hashlib.sha256()
    for entry in sorted(importlib.resources.files(package).iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")) and entry.is_file():
            digest.update(entry.name.encode() + hashlib.sha256(entry.read_bytes()).digest())
    return digest.hexdigest()


def _function(function: Callable[..., object], seen: set[object]) -> Iterator[object]:
    package = function.__globals__.get("__package__")
    if package == __package__:
        yield function.__module__, function.__qualname__
        return
    # A script or a notebook has no folder of its own, so the code counts too.
    codes = list(_nested(function.__code__))
    names = [name for code in codes for name in code.co_names]
    yield function.__qualname__, package and _folder_digest(package), names, function in seen
    if function not in seen:
        seen.add(function)
        yield SUBROUTINES.get(function)
        yield [(code.co_code, [each for each in code.co_consts if not isinstance(each, CodeType)]) for code in codes]
        yield from _value(tuple(cell.cell_contents for cell in function.__closure__ or ()), names, seen)
        yield from _members(function.__globals__, names, seen)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _members(namespace: dict[str, object], names: Sequence[str], seen: set[object]) -> Iterator[object]:
    for name in names:
        if name in namespace:
            yield name
            yield from _value(namespace[name], names, seen)


def _value(value: object, names: Sequence[str], seen: set[object]) -> Iterator[object]:
    """What matters of a value to a function that uses these names."""
    if isinstance(value, _PRINTABLE):
        yield value
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        for member in value:
            yield from _value(member, names, seen)
    elif isinstance(value, FunctionType) and str(value.__module__).partition(".")[0] not in _LIBRARIES:
        yield from _function(value, seen)
    elif isinstance(value, numba.core.dispatcher.Dispatcher):
        yield from _function(value.py_func, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, type) and issubclass(value, tuple):
        yield value.__qualname__, getattr(value, "_fields", None)
        yield from _value(tuple(getattr(value, "_field_defaults", {}).values()), names, seen)
    elif isinstance(value, ModuleType | type):
        yield value.__name__
        # Modules refer to one another in circles.
        if (visit := (value, *names)) not in seen:
            seen.add(visit)
            yield from _members(dict(vars(value)), names, seen)
    else:
        yield getattr(value, "__module__", None), getattr(value, "__name__", None)
