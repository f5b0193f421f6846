"""The families' example calls, which ``visops check`` and ``visops warmup`` run."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._families import FAMILIES
from .._runtime.checks import FLOAT_DTYPES

DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in FLOAT_DTYPES}


def chosen(command: str, families: Sequence[str]) -> list[str]:
    for family in families:
        if family not in FAMILIES:
            raise SystemExit(f"visops {command}: a family must be one of {', '.join(FAMILIES)}, got {family!r}")
    return list(dict.fromkeys(families or FAMILIES))


def calls(family: str, dtype: str, shape: Sequence[int]) -> Iterator[partial[Any]]:
    """A family's calls on a map of this shape in both layouts, with the same values in every process."""
    for layout in (torch.contiguous_format, torch.channels_last):
        torch.manual_seed(0)
        features = torch.randn(shape).to(DTYPES[dtype]).contiguous(memory_format=layout)
        yield from list(FAMILIES[family].api.examples(features.requires_grad_()))


def run(call: partial[Any], device: torch.device) -> tuple[list[Tensor], list[Tensor]]:
    """The outputs of a call on a device, and the gradients of the inputs that get one."""
    variables: list[Tensor] = []

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return [moved(entry) for entry in value]
        if not isinstance(value, Tensor):
            return value
        copy = value.detach().to(device).requires_grad_(value.requires_grad)
        variables.extend([copy] * copy.requires_grad)
        return copy

    result = call.func(*map(moved, call.args), **{name: moved(value) for name, value in call.keywords.items()})
    outputs = [result] if isinstance(result, Tensor) else [torch.as_tensor(part) for part in result]
    if varying := [output for output in outputs if output.requires_grad]:
        # Their mean is not 0, or a sum of them all, such as a bias's gradient, would be mostly rounding.
        seeds = [(torch.arange(output.numel()).cos() + 0.5).view(output.shape).to(output) for output in varying]
        torch.autograd.backward(varying, seeds)
    return [output.detach() for output in outputs], [tensor.grad for tensor in variables if tensor.grad is not None]
