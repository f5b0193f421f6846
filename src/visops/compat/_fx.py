"""``torch.fx.symbolic_trace``, whose stand-ins for tensors have no shape or dtype to check."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from torch.fx import Proxy

Function = TypeVar("Function", bound=Callable[..., Any])


def leaf(function: Function) -> Function:
    """Make a function one node of the graph. ``torch.fx.wrap`` would serve only the calls from its own module."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if tracer := tracer_of([*args, *kwargs.values()]):
            return tracer.create_proxy("call_function", call, args, kwargs)
        return function(*args, **kwargs)

    return cast(Function, call)


def tracer_of(values: Iterable[Any]) -> Any:
    """The tracer of the first stand-in among these values and within their lists and dicts, or None."""
    for value in values:
        if isinstance(value, Proxy):
            return value.tracer
        if isinstance(value, (list, dict)):
            tracer = tracer_of(value.values() if isinstance(value, dict) else value)
            if tracer is not None:
                return tracer
    return None
