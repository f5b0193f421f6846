"""The parts of the benchmark.

Each has `measure(options)`, which yields records of raw figures for the data file, and `HEADER` and `rows(record)`,
which make a table of them.
"""

import importlib
from types import ModuleType

NAMES = ["operators", "one_thread", "parts", "growth", "clouds", "startup", "sweep", "models"]


def section(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
