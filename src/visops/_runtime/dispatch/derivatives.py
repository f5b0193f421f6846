"""Derivatives of an operator, in reverse and forward mode, under autograd and ``torch.func`` alike."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import torch_internals
from ..memory import TensorSpec
from ..torch_internals import any_requires_grad
from . import backends
from .schema import Call, Schema


class Derivatives:
    """An operator's derivative rules. A derivative that no rule gives raises, so none is silently zero."""

    def __init__(
        self,
        schema: Schema,
        op: Callable[..., Any],
        saves: Sequence[str],
        constants: Sequence[str],
        detached: Sequence[str],
        linear_in: Sequence[str],
    ) -> None:
        self._schema, self._op, self.saves, self._detached = schema, op, saves, frozenset(detached)
        self.backward_rule: Callable[..., dict[str, Any]] = lambda call, *grads: {}
        self._tangent_rule: Callable[..., Any] = self._linear_tangent
        self._tangent_inputs = linear_in
        self._variables = tuple(i for i in schema.tensor_positions if schema.input_names[i] not in constants)
        self._variable_names = [schema.input_names[position] for position in self._variables]
        self._varies = [name not in constants for name in schema.output_names]
        self._constant_outputs = [name for name in schema.output_names if name in constants]
        methods: dict[str, Any] = {"forward": self._forward, "backward": self._backward, "jvp": self._jvp}
        self._node: Any = type(
            schema.name,
            (torch_internals.SingleLevelFunction,),
            {name: staticmethod(method) for name, method in methods.items()},
        )

    def backward(self, rule: Callable[..., dict[str, Any]]) -> None:
        """Set ``rule(call, *grad_outputs)``, which returns the gradients in ``call.needs`` by input name."""
        self.backward_rule = rule

    def tangent(self, *inputs: str) -> Callable[[Callable[..., Any]], None]:
        """Set ``rule(call, **tangents)``, which returns the outputs' tangents given some of these inputs'."""

        def register(rule: Callable[..., Any]) -> None:
            self._tangent_rule, self._tangent_inputs = rule, inputs

        return register

    def record(self, run: Callable[..., Any], args: Sequence[Any], may_have_tangents: bool) -> Any:
        """Return ``run(*args)``, as a node of the autograd graph if one is wanted."""
        if not self._variables or not (may_have_tangents or self._wants_gradient(args)):
            return run(*args)
        variables = [tensor for position in self._variables for tensor in _as_list(args[position])]
        outputs = self._node.apply((run, args, may_have_tangents), *variables)
        return list(outputs) if self._schema.returns_list else outputs

    def dispatch(self, overload: Any, keys: Any, args: Sequence[Any]) -> Any:
        """The operator's kernel at the dispatcher's Autograd key."""
        backward_mode, forward_mode = torch.is_grad_enabled(), torch_internals.is_forward_mode_enabled()

        def below_autograd(*args: Any) -> Any:
            # A node turns both modes off, but an outer torch.func level must still record the call.
            with torch.set_grad_enabled(backward_mode):
                return torch_internals.redispatch_below_autograd(overload, keys, forward_mode, args)

        with torch_internals.allowing_single_level():
            # A compiled graph opens its dual level without telling forward_ad, so only the node can look for tangents.
            return self.record(below_autograd, args, forward_mode)

    def _wants_gradient(self, args: Sequence[Any]) -> bool:
        return torch.is_grad_enabled() and any_requires_grad(*map(args.__getitem__, self._variables))

    def _forward(self, ctx: Any, deferred: tuple[Callable[..., Any], Sequence[Any], bool], *variables: Any) -> Any:
        run, args, may_have_tangents = deferred
        result = run(*args)
        values = self._schema.by_name(args, result)
        ctx.backend = backends.chosen.get()
        ctx.specs = {name: without_data(value) for name, value in values.items()}
        ctx.owners = [name for name in self._variable_names for _ in _as_list(values[name])]
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*map(values.get, self._constant_outputs))
        ctx.save_for_backward(*map(values.get, self.saves))
        if may_have_tangents:
            ctx.save_for_forward(*(tensor for name in self._tangent_reads() for tensor in _as_list(values[name])))
        return tuple(result) if self._schema.returns_list else result

    def _backward(self, ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if self._constant_outputs:
            grads = tuple(itertools.compress(grads, self._varies))
        given = [grad for grad in grads if grad is not None]
        if not given:
            return (None,) * len(ctx.needs_input_grad)
        if self._schema.returns_list:
            pairs = zip(grads, ctx.specs[self._schema.output_names[0]], strict=True)
            grads = tuple(given[0].new_zeros(spec.shape) if grad is None else grad for grad, spec in pairs)
        call = Call(**ctx.specs)
        vars(call).update(zip(self.saves, ctx.saved_tensors, strict=True))
        call.needs = set(itertools.compress(ctx.owners, ctx.needs_input_grad[1:])) - self._detached
        gradients = _on_backend(ctx.backend, self.backward_rule, call, *grads)
        self._refuse("gradient", call.needs - gradients.keys())
        if not self._schema.list_names:
            return None, *map(gradients.get, ctx.owners)
        entries = {name: iter(_as_list(gradient)) for name, gradient in gradients.items()}
        return None, *[next(entries[name]) if name in entries else None for name in ctx.owners]

    def _jvp(self, ctx: Any, _: None, *flat_tangents: Tensor | None) -> Any:
        call = Call(**ctx.specs | _regroup(ctx.saved_tensors, self._tangent_reads(), ctx.specs))
        tangents = {
            name: tangent
            for name, tangent in _regroup(flat_tangents, self._variable_names, ctx.specs).items()
            if any(tensor is not None for tensor in _as_list(tangent))
        }
        self._refuse("forward-mode derivative", tangents.keys() - set(self._tangent_inputs))
        for name in tangents.keys() & set(self._schema.list_names):
            pairs = zip(tangents[name], getattr(call, name), strict=True)
            tangents[name] = [torch.zeros_like(primal) if tangent is None else tangent for tangent, primal in pairs]
        result = _on_backend(ctx.backend, self._tangent_rule, call, **tangents)
        return tuple(result) if self._schema.returns_list else result

    def _tangent_reads(self) -> list[str]:
        inputs = self._schema.tensor_names
        return inputs + [name for name in self.saves if name not in inputs]

    def _linear_tangent(self, call: Call, **tangents: Any) -> Any:
        first, *others = (
            self._op(*(tangent if name == varied else getattr(call, name) for name in self._schema.input_names))
            for varied, tangent in tangents.items()
        )
        return sum(others, first)

    def _refuse(self, kind: str, names: set[str]) -> None:
        if names:
            raise NotImplementedError(
                f"{self._schema.name}: there is no {kind} with respect to {', '.join(sorted(names))}"
            )


def _on_backend(name: str | None, rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a rule on the forward call's back end and in its dtypes, whatever block or thread a backward pass is in."""
    if name == backends.chosen.get() and not torch_internals.is_any_autocast_enabled():
        return rule(*args, **kwargs)
    token = backends.chosen.set(name)
    try:
        with torch_internals.without_autocast():
            return rule(*args, **kwargs)
    finally:
        backends.chosen.reset(token)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def without_data(value: Any) -> Any:
    """An argument, with each tensor's `TensorSpec` in its place."""
    if type(value) in (int, float, bool, tuple):
        # Asking whether something is a tensor is slow when it is not.
        return value
    if isinstance(value, list):
        return [without_data(entry) for entry in value]
    return TensorSpec.of(value) if isinstance(value, Tensor) else value


def _regroup(flat: Sequence[Any], names: Sequence[str], specs: dict[str, Any]) -> dict[str, Any]:
    """Name the entries of a flat sequence, giving a list of tensors as many entries as it has."""
    entries = iter(flat)
    return {
        name: [next(entries) for _ in specs[name]] if isinstance(specs[name], list) else next(entries) for name in names
    }
