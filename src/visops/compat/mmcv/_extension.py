"""What ``mmcv._ext`` holds. ``names.txt`` lists every name that mmcv 1.3 to 2.2 and its forks assert on import."""

import importlib
import pkgutil
from collections.abc import Callable
from importlib import resources
from typing import Any, NoReturn

from . import _families


def contents() -> dict[str, Callable[..., Any]]:
    implemented = _implemented()
    return {name: implemented.get(name) or _refusal(name) for name in _names()}


def implemented_and_missing() -> tuple[list[str], list[str]]:
    """The names that work, and those that raise when called, each sorted."""
    implemented = _implemented()
    return sorted(implemented), [name for name in _names() if name not in implemented]


def _names() -> list[str]:
    return resources.files(__package__).joinpath("names.txt").read_text().split()


def _implemented() -> dict[str, Callable[..., Any]]:
    """Every public function that a module of `_families` defines."""
    functions = {}
    for found in pkgutil.iter_modules(_families.__path__, f"{_families.__name__}."):
        for name, value in vars(importlib.import_module(found.name)).items():
            if not name.startswith("_") and getattr(value, "__module__", None) == found.name:
                functions[name] = value
    return functions


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"mmcv._ext.{name}: visops supplies this module and does not implement this operator;"
            " `visops info` lists those that it does"
        )

    return refuse
