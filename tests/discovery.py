"""What the families tell the tests. Each has a module in `contract/families`, and may have one in `compat/families`."""

import dataclasses
import functools
import importlib
import pkgutil

from visops._families import FAMILIES
from visops._runtime.dispatch.operator import OPERATORS


@functools.cache
def declared(attribute, suite="contract"):
    """``{family: value}`` for the modules that define this name."""
    package = importlib.import_module(f"{__package__}.{suite}.families")
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    modules = {name.removeprefix("test_"): importlib.import_module(f"{package.__name__}.{name}") for name in names}
    return {family: getattr(module, attribute) for family, module in modules.items() if hasattr(module, attribute)}


def collect(attribute, suite="contract"):
    """All families' lists of this name, joined. An entry with a `family` field has it filled in."""
    return [
        dataclasses.replace(entry, family=family) if hasattr(entry, "family") else entry
        for family, entries in declared(attribute, suite).items()
        for entry in entries
    ]


def merged(attribute, suite="contract"):
    """All families' dictionaries of this name, as one."""
    return {name: value for entries in declared(attribute, suite).values() for name, value in entries.items()}


def families_with(backend):
    return [name for name, family in FAMILIES.items() if family.has(backend)]


def with_kernels(entries, backend="numba"):
    return [entry for entry in entries if FAMILIES[entry.family].has(backend)]


def forget_plans():
    """A recorded call would keep the tiles, launchers and checks that an earlier test patched, or did not."""
    for op in OPERATORS.values():
        op.run_plain.__self__._plans.clear()
