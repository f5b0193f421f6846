"""Repairs each faulty file of ``mmcv.ops`` right after it has run, and so before its siblings bind its names."""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _repairs

FILES = tuple(found.name for found in pkgutil.iter_modules(_repairs.__path__))
# The names that were mended, by module.
repaired: dict[str, list[str]] = {}
_copies: set[str] = set()


def start(package: str = "mmcv") -> None:
    """Watch the imports of this package, and of any whose name ends in ``mmcv``, as most vendored copies' do."""
    _copies.add(package)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def unrepaired(package: str) -> list[str]:
    """The faulty files of a package that were imported before it was watched."""
    names = [f"{package}.ops.{file}" for file in FILES]
    return [name for name in names if name in sys.modules and name not in repaired and _runs_on_visops(package)]


def repairs_of(file: str) -> dict[str, Callable[[ModuleType], None]]:
    return importlib.import_module(f"{_repairs.__name__}.{file}").REPAIRS


def _runs_on_visops(package: str) -> bool:
    """A copy that was not renamed throughout asks for the top-level extension."""
    spec = getattr(sys.modules.get(f"{package}._ext") or sys.modules.get("mmcv._ext"), "__spec__", None)
    return spec is not None and spec.origin == "visops"


class _Finder:
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, file = name.rpartition(".ops.")
        if file not in FILES or not (package.endswith("mmcv") or package in _copies):
            return None
        for finder in sys.meta_path:
            if finder is not cls and (spec := finder.find_spec(name, path, target)):
                spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """The file's own loader, and then the repair."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        package, _, file = module.__name__.rpartition(".ops.")
        if _runs_on_visops(package):
            repairs = repairs_of(file)
            # A copy may have been cut down to the wrappers that its project needs.
            repaired[module.__name__] = [name for name in repairs if hasattr(module, name)]
            for name in repaired[module.__name__]:
                repairs[name](module)
