"""A back-end function's workspaces and launches, noted so that later calls of the same shapes can skip the function."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor

from . import memory
from .memory import TensorSpec

Result = TypeVar("Result")
# Something that the function did, done again on the tensors in a list, to which it adds those that it makes. It
# returns whether the function must run after all.
Step = Callable[[Any], bool]
# Makes a step's arguments from such a list.
Binder = Callable[[Sequence[Any]], Any]
_CPU = torch.device("cpu")


class Recording:
    def __init__(self, values: Sequence[Any]) -> None:
        """`values` are the call's outputs and arguments."""
        self._given = len(values)
        self._lists = [i for i, value in enumerate(values) if type(value) is list and tensors_in(value)]
        self.values = [*values, *[tensor for place in self._lists for tensor in values[place]]]
        # None stands for what cannot be repeated, such as a launch that read a copy which no step made.
        self.steps: list[Step | None] = []

    def place_of(self, tensor: Tensor, by_address: bool = False) -> int | None:
        """The one entry of `values` that is this tensor or, if only its address counts, starts where it does."""
        places = [i for i, value in enumerate(self.values) if value is tensor]
        if by_address and not places:
            start = tensor.data_ptr()
            places = [i for i, v in enumerate(self.values) if isinstance(v, Tensor) and v.data_ptr() == start]
        return places[0] if len(places) == 1 else None

    def binder(self, arguments: tuple[Any, ...], by_address: bool = False) -> Binder | None:
        """What makes these nested tuples again around another call's tensors. There is none if one has no place."""
        constants: dict[str, Any] = {}
        places = []

        def expression(part: Any) -> str:
            if isinstance(part, Tensor):
                places.append(self.place_of(part, by_address))
                return f"values[{places[-1]}]"
            if tensors_in(part):
                return f"({', '.join(map(expression, part))},)"
            constants[name := f"constant_{len(constants)}"] = part
            return name

        # One expression of names and indices takes a quarter of the time of a walk through the tuples.
        source = f"lambda values: {expression(arguments)}"
        return None if None in places else eval(source, constants)

    def repeater(self) -> Step | None:
        """All steps as one, which holds no tensor."""
        lists, steps = self._lists, [step for step in self.steps if step]
        if len(steps) < len(self.steps):
            return None
        if len(steps) == 1 and len(self.values) == self._given:
            return steps[0]

        def repeat(given: Sequence[Any]) -> bool:
            values = list(given)
            for place in lists:
                values += given[place]
            for step in steps:  # noqa: SIM110
                if step(values):
                    return True
            return False

        return repeat


current: ContextVar[Recording | None] = ContextVar("visops_recording", default=None)


def record(function: Callable[..., object], values: Sequence[Any]) -> Step | None:
    """Run a function, and return its repeater if it has one."""
    token = current.set(noted := Recording(values))
    try:
        return None if function(*values) is None else noted.repeater()
    finally:
        current.reset(token)


def step(function: Callable[..., Result], *args: Any) -> Result:
    """Call PyTorch code now, and in each repeated call. It may return a tensor or a tuple of them, for later steps.

    It gets all its tensors as arguments, each a whole one of the call's or an earlier step's, and makes its own views.
    """
    result = function(*args)
    if noted := current.get():
        bind, made = noted.binder(args), tensors_in(result)
        fresh = [i for i, tensor in enumerate(made) if not any(tensor is value for value in noted.values)]
        noted.values += [made[i] for i in fresh]
        noted.steps.append(bind and _repeating(function, bind, fresh, isinstance(result, tuple)))
    return result


def setting(read: Callable[[], Result]) -> Result:
    """A global setting. A call is repeated only while it stays the same."""
    value = read()
    if noted := current.get():
        noted.steps.append(lambda values: read() != value)
    return value


def never_repeat() -> None:
    """Leave later calls to the function, which may then use PyTorch outside any `step`."""
    if noted := current.get():
        noted.steps.append(None)


def workspace(spec: TensorSpec, device: torch.device = _CPU) -> Tensor:
    """An uninitialised tensor that one launch fills for the next."""
    tensor = memory.allocate(spec, device)
    if noted := current.get():

        def allocate(values: list[Any]) -> bool:
            values.append(memory.allocate(spec, device))
            return False

        noted.values.append(tensor)
        noted.steps.append(allocate)
    return tensor


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (tuple, list)):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, Tensor) else []


def _repeating(function: Callable[..., Any], bind: Binder, fresh: list[int], returns_tuple: bool) -> Step:
    def repeat(values: list[Any]) -> bool:
        result = function(*bind(values))
        for position in fresh:
            values.append(result[position] if returns_tuple else result)
        return False

    return repeat
