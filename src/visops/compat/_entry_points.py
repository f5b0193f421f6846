"""Functions that stand in for a compiled extension's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._runtime.checks import as_float, as_int

Function = TypeVar("Function", bound=Callable[..., Any])
_CONVERTERS: dict[Any, Callable[[str, str, Any], Any]] = {
    int: as_int,
    float: as_float,
    bool: lambda op, name, value: bool(value),
}


def entry_point(function: Function) -> Function:
    """Convert each int, float and bool argument by its annotation, as a compiled extension's bindings do.

    Wrappers pass NumPy's numbers, and under ``torch.jit.trace`` a size is a tensor.
    """
    op, parameters = function.__name__, enumerate(inspect.signature(function).parameters.values())
    settings = [(place, p.name, _CONVERTERS[p.annotation]) for place, p in parameters if p.annotation in _CONVERTERS]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        values = list(args)
        for place, name, convert in settings:
            if place < len(values):
                values[place] = convert(op, name, values[place])
            elif name in kwargs:
                kwargs[name] = convert(op, name, kwargs[name])
        return function(*values, **kwargs)

    return cast(Function, call)
