"""Old names of keyword arguments."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def also_accepts(**current_names: str) -> Callable[[Function], Function]:
    """Let a function take each ``old="current"`` keyword, as configs written for early mmcv releases pass them."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def renaming(*args: Any, **kwargs: Any) -> Any:
            for old, current in current_names.items() if kwargs else ():
                if old in kwargs:
                    if current in kwargs:
                        raise TypeError(f"{function.__qualname__}: {old} is an old name of {current}; got both")
                    kwargs[current] = kwargs.pop(old)
            return function(*args, **kwargs)

        return cast(Function, renaming)

    return decorate
