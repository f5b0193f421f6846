"""A reference that only returns its result. Its chunks, its gradients and its ONNX form are derived here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import memory
from ..torch_internals import autograd_restored
from .lengths import pad_into
from .schema import Call, Schema

# A dimension along which slices are independent: its position in each input and output that has it.
Axis = Mapping[str, int]
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Definition:
    """What `definition` makes of a function, which stays callable."""

    function: Callable[..., Any]
    axes: Sequence[Axis | Callable[[Call], Axis]]
    growth: Callable[[Call], int]
    averaged: Callable[[Call], bool]
    padded_with: Sequence[float]

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def fill_outputs(self, schema: Schema, call: Call) -> None:
        arguments = _detached(call, schema.input_names)
        outputs = {name: getattr(call, name) for name in schema.output_names}
        if self.padded_with:
            results = _as_tuple(self.function(**arguments))
            for output, result, filler in zip(outputs.values(), results, self.padded_with, strict=True):
                pad_into(output, result, filler)
        else:
            self._fill(outputs, arguments, {}, lambda chunk, _: _as_tuple(self.function(**chunk)))

    def fill_gradients(self, forward: Schema, backward: Schema, variables: Sequence[str], call: Call) -> None:
        """Fill the outputs of the operator that `gradient_operator` makes for these inputs."""
        varying = [name for name in forward.output_names if f"grad_{name}" in backward.inputs]
        incoming = _detached(call, [f"grad_{name}" for name in varying])
        arguments = _detached(call, [name for name in backward.input_names if name not in incoming])
        outputs = {f"grad_{v}": getattr(call, name) for v, name in zip(variables, backward.output_names, strict=True)}

        # torch.func.vjp fails here under a dispatch mode, a compiled graph or saved-tensor hooks.
        def differentiate(chunk: dict[str, Any], grads: Tensors) -> Sequence[Tensor]:
            with autograd_restored():
                chunk = {name: _recordable(value, name in variables) for name, value in chunk.items()}
                named = dict(zip(forward.output_names, _as_tuple(self.function(**chunk)), strict=True))
                results = [named[name] for name in varying]
                seeds = [grad.to(result.dtype) for grad, result in zip(grads.values(), results, strict=True)]
                return torch.autograd.grad(results, [chunk[name] for name in variables], seeds)

        self._fill(outputs, arguments, incoming, differentiate)

    def _fill(
        self,
        outputs: Tensors,
        arguments: dict[str, Any],
        incoming: Tensors,
        compute: Callable[[dict[str, Any], Tensors], Sequence[Tensor]],
    ) -> None:
        call = Call(**arguments)
        axes = [with_gradients(axis(call) if callable(axis) else axis) for axis in self.axes]
        sums = {
            name: output.to(memory.sum_dtype(output.dtype)).zero_()
            for name, output in outputs.items()
            if not all(_has(axis, name, output) for axis in axes)
        }
        tensors = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
        for chunk, share in _chunks(tensors | incoming | outputs | sums, axes, self.growth(call)):
            results = compute(arguments | _only(chunk, tensors), _only(chunk, incoming))
            for name, result in zip(outputs, results, strict=True):
                result = result * share if share != 1 and self.averaged(call) else result
                chunk[name].add_(result) if name in sums else chunk[name].copy_(result)
        for name, total in sums.items():
            outputs[name].copy_(total)


def definition(
    *axes: Axis | Callable[[Call], Axis],
    growth: Callable[[Call], int] = lambda call: 1,
    averaged: Callable[[Call], bool] = lambda call: False,
    padded_with: Sequence[float] = (),
) -> Callable[[Callable[..., Any]], Definition]:
    """Mark a reference as a pure function, which takes its operator's arguments and returns the outputs.

    It may return them in a wider dtype and in any layout, and must accept a differentiated input in a wider dtype. If
    an output is a constant of the operator, such as the winners of a maximum, the function also takes it, as an
    optional last argument: the gradient is taken with the forward call's choices.

    Args:
        axes: Where it may be split, outermost first. A result that lacks an axis is the sum over the chunks. An
            axis that a setting decides is a function of the call.
        growth: How many times larger than its largest split tensor its temporaries are.
        averaged: Whether a call's result is instead the mean along its one axis.
        padded_with: For outputs that it returns shorter than they are, what fills each. It then has no axes, and no
            derived ONNX form.
    """
    return lambda function: Definition(function, axes, growth, averaged, padded_with)


def with_gradients(axis: Axis) -> dict[str, int]:
    """A tensor's gradient has the tensor's axes."""
    return {**axis, **{f"grad_{name}": dim for name, dim in axis.items()}}


def _chunks(tensors: Tensors, axes: Sequence[Axis], growth: int) -> Iterator[tuple[Tensors, float]]:
    """Views of the tensors for each chunk, with the chunk's share of the whole."""
    if not axes:
        yield tensors, 1
        return
    dims = {name: axes[0][name] for name, tensor in tensors.items() if _has(axes[0], name, tensor)}
    length = next(tensors[name].shape[dim] for name, dim in dims.items())
    elements = growth * max(tensors[name].numel() for name in dims)
    # Each chunk may copy or differentiate a tensor that is not split, so smaller chunks would make the time quadratic.
    budget = max([memory.CHUNK, *(tensor.numel() for name, tensor in tensors.items() if name not in dims)])
    if elements <= budget or length == 0:
        yield from _chunks(tensors, axes[1:], growth)
        return
    step = max(1, length * budget // elements)
    for start in range(0, length, step):
        size = min(step, length - start)
        parts = {name: tensors[name].narrow(dim, start, size) for name, dim in dims.items()}
        for chunk, share in _chunks(tensors | parts, axes[1:], growth):
            yield chunk, share * size / length


def _has(axis: Axis, name: str, tensor: Tensor) -> bool:
    return name in axis and axis[name] < tensor.dim()


def _only(chunk: Tensors, names: Tensors) -> Tensors:
    return {name: chunk[name] for name in names}


def _detached(call: Call, names: Sequence[str]) -> dict[str, Any]:
    values = {name: getattr(call, name) for name in names}
    return {name: value.detach() if isinstance(value, Tensor) else value for name, value in values.items()}


def _recordable(value: Any, is_variable: bool) -> Any:
    if not isinstance(value, Tensor):
        return value
    # Autograd saves no tensor that was made in inference mode.
    value = value.clone() if value.is_inference() else value.detach()
    return value.to(memory.sum_dtype(value.dtype)).requires_grad_() if is_variable else value


def _as_tuple(result: Any) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)
