"""What a call works out from its settings and its tensors' shapes, strides and dtypes, kept for calls like it.

Checking the arguments and dividing the work take longer than a small kernel, and a model repeats its calls' shapes.
A plan holds no tensor, and nothing that depends on one's values.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import memory, recording
from ..memory import TensorSpec
from .implementations import Filler, Implementations

# Asking whether something is a tensor is slow when it is not.
_SETTING_TYPES = frozenset([int, float, bool, str, tuple, type(None)])


def signature(args: Sequence[Any]) -> tuple[Any, ...]:
    """All that a plan depends on."""
    parts = []
    for value in args:
        kind = type(value)
        if kind is list:
            value = signature(value)
        elif kind not in _SETTING_TYPES and isinstance(value, Tensor):
            value = value.shape, value.stride(), value.dtype, value.device
        parts.append(value)
    return tuple(parts)


class Plan:
    """The outputs of a call whose arguments have passed their checks, and the shortest way to fill them."""

    def __init__(self, device: torch.device, specs: Any) -> None:
        self._device = device
        self._kind = type(specs)
        self._specs = (specs,) if self._kind is TensorSpec else specs
        self._repeaters: dict[tuple[Any, int, bool], Any] = {}

    def run(self, implementations: Implementations, args: Sequence[Any]) -> Any:
        outputs, elements = [], 0
        for spec in self._specs:
            outputs.append(output := memory.allocate(spec, self._device))
            elements += output.numel()
        if elements:
            values = (outputs, *args) if self._kind is list else (*outputs, *args)
            self._fill(implementations.on(self._device), values)
        else:
            implementations.check_values(args)
        return output if self._kind is TensorSpec else self._kind(outputs)

    def _fill(self, kernel: Filler, values: Sequence[Any]) -> None:
        circumstances = kernel, torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
        repeat = self._repeaters.get(circumstances)
        if repeat is not None:
            # The back end's function then raises what a kernel flagged, or serves what the recording does not fit.
            if repeat(values):
                kernel(*values)
        elif circumstances in self._repeaters:
            self._repeaters[circumstances] = recording.record(kernel, values) or _leave_to_the_function
        elif kernel(*values) is not None:
            # Many shapes come only once, so the recording waits for the second call.
            self._repeaters[circumstances] = None


def _leave_to_the_function(values: Sequence[Any]) -> bool:
    """The repeater of a call that cannot be repeated, which saves recording it each time."""
    return True
