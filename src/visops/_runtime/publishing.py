"""Public names."""

from collections.abc import Iterable, Mapping
from typing import Any


def publish(namespace: Mapping[str, Any], names: Iterable[str]) -> None:
    """Make a module the home of these classes and functions, so that a pickle names it and no private path."""
    for name in names:
        namespace[name].__module__ = namespace["__name__"]
