"""A back-end function's workspaces and launches, noted so that later calls of the same shapes can skip the function."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from . import memory
from .memory import TensorSpec

# A launch, run again on the tensors in a list. It returns whether it was flagged.
Step = Callable[[Sequence[Any]], bool]
_CPU = torch.device("cpu")


class Recording:
    def __init__(self, values: Sequence[Any]) -> None:
        """`values` are the call's outputs and arguments."""
        self.values, self.steps = list(values), list[Step | None]()
        self.specs: list[TensorSpec] = []

    def repeater(self) -> Step | None:
        """All steps as one, which holds no tensor. There is none if a launch read a copy that PyTorch made."""
        specs, steps = self.specs, [step for step in self.steps if step]
        if len(steps) < len(self.steps):
            return None
        if len(steps) == 1 and not specs:
            return steps[0]

        def repeat(values: Sequence[Any]) -> bool:
            values = [*values, *[memory.allocate(spec, _CPU) for spec in specs]]
            return any([step(values) for step in steps])  # noqa: C419

        return repeat


current: ContextVar[Recording | None] = ContextVar("visops_recording", default=None)


def record(function: Callable[..., object], values: Sequence[Any]) -> Step | None:
    """Run a function, and return its repeater if it has one."""
    token = current.set(noted := Recording(values))
    try:
        function(*values)
    finally:
        current.reset(token)
    return noted.repeater()


def workspace(spec: TensorSpec) -> Tensor:
    """An uninitialised CPU tensor that one launch fills for the next."""
    tensor = memory.allocate(spec, _CPU)
    if recording := current.get():
        recording.specs.append(spec)
        recording.values.append(tensor)
    return tensor
