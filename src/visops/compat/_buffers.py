"""Results that go into a caller's tensors, as a compiled extension delivers them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._runtime.checks import check_shape, check_tensor
from .._runtime.operator import Operator
from ._precision import call_as_given


def overwrite(op: Operator, buffers: Sequence[Tensor], *args: Any) -> None:
    """Have an operator's kernel write straight into one buffer per output."""
    if not torch.compiler.is_compiling():
        op.into(buffers, *args)
        return
    # A traced tensor has no memory for a kernel to write to, so a compiler is shown the operator and a copy.
    with torch.no_grad():
        results = call_as_given(op, *args)
        results = [results] if isinstance(results, Tensor) else results
        for name, buffer, result in zip(op.output_names, buffers, results, strict=True):
            check_buffer(op.name, name, buffer, result.shape, result)
            buffer.copy_(result)


def add(op: Operator, buffers: Sequence[Tensor], *args: Any, only: int | None = None, scale: float = 1) -> None:
    """Add an operator's outputs, times `scale`, to their buffers; or add output `only` and overwrite the others."""
    for name, buffer in zip(op.output_names, buffers, strict=True):
        check_tensor(op.name, name, buffer)
    results = [torch.empty_like(buffer) if only in (None, i) else buffer for i, buffer in enumerate(buffers)]
    overwrite(op, results, *args)
    for buffer, result in zip(buffers, results, strict=True):
        if result is not buffer:
            buffer.detach().add_(result, alpha=scale)


def add_map_gradient(op: Operator, grad_input: Tensor, arguments: Sequence[Any], *settings: Any) -> None:
    """Have a RoI operator's backward kernel add straight to a map. `arguments` are those before its ``map_size``."""
    check_tensor(op.name, "grad_input", grad_input)
    check_shape(op.name, "grad_input", grad_input, "N", "C", "H", "W")
    batch, _, height, width = grad_input.shape
    args = (*arguments, (batch, height, width), False, *settings)
    if torch.compiler.is_compiling():
        add(op, [grad_input], *args)
    else:
        op.into([grad_input], *args, accumulate=True)


def check_buffer(op: str, name: str, buffer: Tensor, shape: Sequence[int], like: Tensor) -> None:
    """Check that a buffer has this shape, and the dtype and device of `like`."""
    check_tensor(op, name, buffer)
    check_shape(op, name, buffer, *shape)
    if buffer.dtype != like.dtype:
        raise TypeError(f"{op}: {name} must be {like.dtype}, got {buffer.dtype}")
    if buffer.device != like.device:
        raise ValueError(f"{op}: {name} must be on {like.device}, got {buffer.device}")


def check_bins(op: str, grad_output: Tensor, height: int, width: int) -> None:
    check_tensor(op, "grad_output", grad_output)
    check_shape(op, "grad_output", grad_output, "K", "C", height, width)
