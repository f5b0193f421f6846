"""The backward operator of an operator whose reference is a `definition`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..checks import check_dtype, check_shape
from ..memory import TensorSpec, is_channels_last
from .batching import AdjustedFold, Fold
from .definitions import with_gradients
from .operator import Operator, Traits
from .schema import Call, Schema


def gradient_operator(forward: Operator, *variables: str, name: str | None = None, **traits: Any) -> Operator:
    """Register ``<forward>_backward``, which gives the gradients of some inputs, and make it the backward rule.

    It takes ``grad_<output>`` for each output that varies, then the forward's arguments, then its constant outputs. It
    returns ``grad_<input>`` for each variable, or a sole ``output``. Its reference is derived from the definition,
    unless the family writes one, and ``cpu`` and ``gpu`` give it kernels as they do any operator.

    Args:
        traits: In place of those that follow from the forward's.
    """
    names, constants = forward.schema.output_names, forward.traits.constants
    varying, choices = [n for n in names if n not in constants], [n for n in names if n in constants]
    inputs = {f"grad_{n}": Tensor for n in varying} | dict(forward.schema.inputs) | dict.fromkeys(choices, Tensor)
    outputs = [f"grad_{variable}" for variable in variables] if len(variables) > 1 else []
    schema = Schema(name or f"{forward.name}_backward", inputs, outputs, returns_list=False)

    def describe(*args: Any) -> Any:
        given = dict(zip(inputs, args, strict=True))
        own = [given[name] for name in forward.schema.input_names]
        specs = forward.schema.by_name(own, forward.describe(*own))
        for output in names:
            argument = output if output in choices else f"grad_{output}"
            check_shape(forward.name, argument, given[argument], *specs[output].shape)
            check_dtype(forward.name, argument, given[argument], specs[output].dtype)
        keeps_layout = specs[varying[0]].channels_last
        tensors = [given[variable] for variable in variables]
        gradients = tuple(TensorSpec(t.shape, t.dtype, keeps_layout and is_channels_last(t)) for t in tensors)
        return gradients if outputs else gradients[0]

    source = forward.implementations.source
    source = source._replace(function=schema.name, gradient_of=(forward.schema, source.function, variables))
    inherited = forward.traits._replace(
        saves=schema.tensor_names,
        linear_in=[f"grad_{varying[0]}"] if len(varying) == len(variables) == 1 else [],
        autocast=(),
        folds=[_fold(fold, variables, schema) for fold in forward.traits.folds if fold.keys() >= set(variables)],
    )
    backward = Operator(schema, describe, source, Traits(**inherited._asdict() | traits))

    def rule(call: Call, *grads: Tensor | None) -> dict[str, Any]:
        given = next(grad for grad in grads if grad is not None)
        specs = [getattr(call, output) for output in varying]
        seeds = [given.new_zeros(s.shape, dtype=s.dtype) if g is None else g for g, s in zip(grads, specs, strict=True)]
        result = backward(*seeds, *[getattr(call, name) for name in schema.input_names[len(varying) :]])
        return dict(zip(variables, result if outputs else [result], strict=True))

    forward.derivatives.saves = [*forward.schema.tensor_names, *choices]
    forward.derivatives.backward(rule)
    return backward


def _fold(fold: Fold, variables: Sequence[str], backward: Schema) -> Fold:
    dims = with_gradients(fold) | dict(zip(backward.output_names, [fold[name] for name in variables], strict=True))
    return AdjustedFold(fold.adjust, **dims) if isinstance(fold, AdjustedFold) else dims
