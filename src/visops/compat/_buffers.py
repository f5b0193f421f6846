"""Results that go into a caller's tensors, as a compiled extension delivers them."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._runtime import checks, memory
from .._runtime.checks import check_shape, check_tensor
from .._runtime.dispatch.eager import is_plain
from .._runtime.dispatch.onnx import is_exporting_by_torchscript, require_torchscript_rule
from .._runtime.dispatch.operator import Operator
from .._runtime.dispatch.precision import call_as_given
from .._runtime.memory import TensorSpec
from .._runtime.torch_internals import jit_trace_paused

# An operator, the buffer for its output, and its arguments.
Delivery = tuple[Operator, Tensor, Sequence[Any]]


def overwrite(op: Operator, buffers: Sequence[Tensor], *args: Any) -> None:
    """Put an operator's outputs into one buffer each."""
    if not call_as_given(_written_in_place, args[0], op, buffers, args):
        with outside_autograd():
            for buffer, result in zip(buffers, _results(op, buffers, args), strict=True):
                # Not copy_, which returns the buffer: if a wrapper's output has two names, PyTorch 2.11's compiler
                # gives it a zero gradient.
                buffer[...] = result


def compute_into(op: str, buffer: Tensor, compute: Callable[[], Tensor]) -> None:
    """Put the result of a plain family's PyTorch code into a buffer."""
    require_torchscript_rule(op)
    # That exporter takes the wrapper's own rule, and fails on a trace of what the wrapper does.
    with jit_trace_paused() if is_exporting_by_torchscript() else contextlib.nullcontext(), outside_autograd():
        buffer[...] = compute()


def add(op: Operator, buffers: Sequence[Tensor], *args: Any, only: int | None = None, scale: float = 1) -> None:
    """Add an operator's outputs, times `scale`, to their buffers; or add output `only` and overwrite the others."""
    with outside_autograd():
        for number, (buffer, result) in enumerate(zip(buffers, _results(op, buffers, args), strict=True)):
            if only in (None, number):
                buffer.add_(result, alpha=scale)
            else:
                buffer.copy_(result)


def overwrite_each(*calls: Delivery) -> None:
    """`overwrite` for several operators of one output each. All run first, since a buffer may be another's input."""
    with outside_autograd():
        for buffer, result in _results_of_each(calls):
            buffer[...] = result


def add_each(*calls: Delivery) -> None:
    """Likewise for `add`."""
    with outside_autograd():
        for buffer, result in _results_of_each(calls):
            buffer.add_(result)


def add_map_gradient(op: Operator, grad_input: Tensor, arguments: Sequence[Any], *settings: Any) -> None:
    """Add a RoI operator's gradient to a map. `arguments` are those before its ``map_size``."""
    check_tensor(op.name, "grad_input", grad_input)
    batch, _, height, width = check_shape(op.name, "grad_input", grad_input, "N", "C", "H", "W")
    args = (*arguments, (batch, height, width), False, *settings)
    if not call_as_given(_written_in_place, grad_input, op, [grad_input], args, accumulate=True):
        add(op, [grad_input], *args)


def run_contiguous(op: Operator, *args: Any) -> Any:
    """The outputs of a plain call, which the kernel writes contiguous even if the inputs are channels-last."""
    specs = op.describe(*args)
    each = [specs] if isinstance(specs, TensorSpec) else specs
    outputs = tuple(memory.allocate(spec._replace(channels_last=False), args[0].device) for spec in each)
    op.into(outputs, *args)
    return outputs[0] if isinstance(specs, TensorSpec) else outputs


def outside_autograd() -> Any:
    """``torch.no_grad``, unless it is in force: ``torch.export`` would record it, and lose a wrapper's gradient."""
    return torch.no_grad() if torch.is_grad_enabled() else contextlib.nullcontext()


def check_buffer(op: str, name: str, buffer: Tensor, shape: Sequence[int], like: Tensor) -> None:
    """Check that a buffer has this shape, and the dtype and device of `like`."""
    checks.check_buffer(op, name, buffer, shape, like.dtype, like.device)


def check_buffer_of_sums(op: str, name: str, buffer: Tensor, shape: Sequence[int], like: Tensor) -> None:
    """As `check_buffer`, but some wrappers make theirs in float32 or the default dtype, whatever the input is."""
    given = getattr(buffer, "dtype", like.dtype)
    dtype = given if given in (torch.float32, torch.get_default_dtype()) else like.dtype
    checks.check_buffer(op, name, buffer, shape, dtype, like.device)


def deliver(op: str, **deliveries: tuple[Tensor, Tensor]) -> None:
    """Copy each result into the buffer before it, once all of those have been checked."""
    for name, (buffer, result) in deliveries.items():
        check_buffer(op, name, buffer, result.shape, result)
    with outside_autograd():
        for buffer, result in deliveries.values():
            buffer[...] = result


def unless_empty(op: str, name: str, tensor: Tensor) -> Tensor | None:
    """An optional argument. An extension gets an empty tensor for one that is absent."""
    check_tensor(op, name, tensor)
    return tensor if tensor.numel() else None


def check_bins(op: str, grad_output: Tensor, height: int, width: int) -> None:
    check_tensor(op, "grad_output", grad_output)
    check_shape(op, "grad_output", grad_output, "K", "C", height, width)


def _written_in_place(_: Any, op: Operator, buffers: Sequence[Tensor], args: Sequence[Any], **options: Any) -> bool:
    """Have the kernel write straight into the buffers, if nothing watches the call and it reads none of them."""
    tensors = [*buffers, *op.schema.tensors(args)]
    if not is_plain(tensors):
        return False
    spans = [(storage.data_ptr(), storage.nbytes()) for storage in map(Tensor.untyped_storage, tensors)]
    for number, (start, size) in enumerate(spans[: len(buffers)], 1):
        for other, other_size in spans[number:]:
            if start < other + other_size and other < start + size:
                return False
    op.into(buffers, *args, **options)
    return True


def _results_of_each(calls: Sequence[Delivery]) -> list[tuple[Tensor, Tensor]]:
    return [(buffer, _results(op, [buffer], args)[0]) for op, buffer, args in calls]


def _results(op: Operator, buffers: Sequence[Tensor], args: Sequence[Any]) -> Sequence[Tensor]:
    results = call_as_given(op, *args)
    results = [results] if isinstance(results, Tensor) else results
    for name, buffer, result in zip(op.schema.output_names, buffers, results, strict=True):
        check_buffer(op.name, name, buffer, result.shape, result)
    return results
