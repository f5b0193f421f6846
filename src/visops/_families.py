"""The operator families, found by looking. No list names them."""

import importlib
import importlib.util
import pkgutil
from types import ModuleType
from typing import NamedTuple

from . import _ops
from ._runtime.dispatch import backends
from ._runtime.dispatch.operator import OPERATORS, Operator


class Family(NamedTuple):
    """A folder of `_ops` with registered operators or, if it `is_plain`, one module of differentiable PyTorch."""

    name: str
    is_plain: bool

    @property
    def package(self) -> str:
        return f"{_ops.__name__}.{self.name}"

    @property
    def api(self) -> ModuleType:
        """Holds the public names, and ``examples(features)``, which yields partials of them for a small map."""
        return importlib.import_module(self.package if self.is_plain else f"{self.package}.api")

    @property
    def operators(self) -> list[Operator]:
        return [op for op in OPERATORS.values() if op.implementations.source.package == self.package]

    def has(self, backend: str) -> bool:
        """Whether it has code of its own for a back end. The reference of a plain family is its module."""
        if self.is_plain:
            return backend == "reference"
        return importlib.util.find_spec(f"{self.package}.{backends.MODULES[backend]}") is not None


FAMILIES = {module.name: Family(module.name, not module.ispkg) for module in pkgutil.iter_modules(_ops.__path__)}
