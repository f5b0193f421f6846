"""Putting our functions and operators in the place of mmcv's.

An autograd function gets a new ``forward`` and ``backward``. Replacing ``apply`` would be shorter, but
``torch.compile`` goes past it to these two methods.
"""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor

from ..._runtime.dispatch.derivatives import without_data
from ..._runtime.dispatch.eager import is_plain
from ..._runtime.dispatch.operator import Operator
from ..._runtime.dispatch.precision import call_as_given
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import is_channels_last
from .._buffers import run_contiguous


def methods(op: Operator, operands: Callable[..., tuple[Any, ...]], **places: int) -> tuple[Any, Any]:
    """A ``forward`` that returns the first output of ``op(*operands(*args))``, contiguous, and its ``backward``.

    Args:
        places: Where in `args` each differentiable input of the operator is. `operands` may only change its dtype.
    """
    saves, rule, output = op.derivatives.saves, op.derivatives.backward_rule, op.schema.output_names[0]

    def forward(ctx: Any, *args: Any) -> Tensor:
        arguments = operands(*args)
        values = op.schema.by_name(arguments, _contiguous_if_cheap(op, arguments))
        ctx.specs = {name: without_data(value) for name, value in values.items()}
        # A second derivative must reach the caller's tensors, not copies in another dtype.
        given = {name: args[place] for name, place in places.items() if values[name] is not None}
        ctx.save_for_backward(*[given.get(name, values[name]) for name in saves])
        # The same tensor under a second name would get a zero gradient from PyTorch 2.11's compiler.
        return values[output] if values[output].is_contiguous() else values[output].contiguous()

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values = dict(ctx.specs)
        for name, tensor in zip(saves, ctx.saved_tensors, strict=True):
            values[name] = tensor if tensor is None else tensor.to(values[name].dtype)
        wanted = ctx.needs_input_grad
        needed = {place: name for name, place in places.items() if place < len(wanted) and wanted[place]}
        call = Call(**values, needs=set(needed.values()))
        gradients = call_as_given(lambda grad: rule(call, grad), grad)
        return tuple(gradients[needed[place]] if place in needed else None for place in range(len(wanted)))

    return forward, backward


def _contiguous_if_cheap(op: Operator, arguments: tuple[Any, ...]) -> Any:
    """The operator's results. A plain call on a channels-last map has its kernel write them contiguous."""
    if is_plain(op.schema.tensors(arguments)) and is_channels_last(arguments[0]):
        return run_contiguous(op, *arguments)
    return call_as_given(op, *arguments)


def replace(module: ModuleType, function: Callable[..., Any], detaches: bool = False) -> None:
    """Put one of our functions in place of mmcv's of that name. It `detaches` where mmcv's result has no gradient."""

    def given(value: Any) -> Any:
        return value.detach() if detaches and isinstance(value, Tensor) else value

    @functools.wraps(getattr(module, function.__name__))
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return function(*[given(value) for value in args], **{name: given(value) for name, value in kwargs.items()})

    setattr(module, function.__name__, replacement)


def replace_ignoring_autocast(module: ModuleType, name: str, function: Callable[..., Tensor]) -> None:
    """As `replace`, for a function that keeps the dtype of its `input` under autocast."""

    @functools.wraps(getattr(module, name))
    def replacement(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return call_as_given(function, input, *args, **kwargs)

    setattr(module, name, replacement)


def without_gradient(function: Any, compute: Callable[..., Any]) -> None:
    """Make one of our functions the ``forward`` of one of mmcv's classes, none of whose results has a gradient."""

    def forward(ctx: Any, *args: Any) -> Any:
        results = compute(*args)
        ctx.mark_non_differentiable(*(results if isinstance(results, tuple) else [results]))
        return results

    set_methods(function, forward)


def reroute(function: Any, op: Operator, operands: Callable[..., tuple[Any, ...]], **places: int) -> None:
    """Give those `methods` to one of mmcv's classes."""
    set_methods(function, *methods(op, operands, **places))


def set_methods(function: Any, forward: Callable[..., Any], backward: Callable[..., Any] | None = None) -> None:
    """The new ``forward`` keeps mmcv's parameters, because ``apply`` looks its keywords up in the code itself."""
    parameters = inspect.signature(function.forward).parameters
    names = ", ".join([*parameters, "*more"])
    named = eval(f"lambda forward: lambda {names}: forward({names})")(forward)
    named.__defaults__ = tuple(each.default for each in parameters.values() if each.default is not each.empty)
    function.forward = staticmethod(named)
    if backward is not None:
        function.backward = staticmethod(backward)
