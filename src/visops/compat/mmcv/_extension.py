"""What ``mmcv._ext`` holds."""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from .._entry_points import entry_point
from . import _families, _repairing

# The names that something has asked for, and that raise when called.
missing: set[str] = set()


def fill(extension: ModuleType) -> None:
    """Make an empty module the extension, and repair the wrappers that are imported from now on."""
    vars(extension).update(implemented(), __getattr__=_refusal)
    _repairing.start()


def implemented() -> dict[str, Callable[..., Any]]:
    """Every public function that a module of `_families` defines, by name."""
    functions = {}
    for found in pkgutil.iter_modules(_families.__path__, f"{_families.__name__}."):
        for name, value in vars(importlib.import_module(found.name)).items():
            if not name.startswith("_") and getattr(value, "__module__", None) == found.name:
                functions[name] = entry_point(value)
    return dict(sorted(functions.items()))


def _refusal(name: str) -> Callable[..., NoReturn]:
    """Each wrapper asserts on import that its names exist, and they differ between releases and forks."""
    if name.startswith("_"):
        raise AttributeError(f"module 'mmcv._ext' has no attribute {name!r}")
    missing.add(name)

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"mmcv._ext.{name}: visops supplies this module and does not implement this operator;"
            " `visops info` lists those that it does"
        )

    return refuse
