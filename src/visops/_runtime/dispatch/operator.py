"""Declaring an operator, and the way that each call of it takes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_origin

import torch

from .. import torch_internals
from ..torch_internals import has_dual_level
from . import flops, onnx
from .batching import Fold
from .derivatives import Derivatives
from .eager import is_plain
from .implementations import Implementations, Source
from .registration import register
from .running import Runner
from .schema import Call, Schema

# Every operator, by name.
OPERATORS: dict[str, "Operator"] = {}


class Traits(NamedTuple):
    """What the runtime may assume about an operator. Tensors go by their names in the schema."""

    # What the backward rule reads.
    saves: Sequence[str] = ()
    # Inputs whose derivative is zero, and outputs that have none.
    constants: Sequence[str] = ()
    # Inputs that have a derivative, and yet get None from a backward pass, because models expect that of the peers.
    detached: Sequence[str] = ()
    # Inputs in each of which the operator is linear. This gives it a forward derivative in them.
    linear_in: Sequence[str] = ()
    # Inputs that autocast turns to its low precision.
    autocast: Sequence[str] = ()
    # The ways in which vmap can become one call.
    folds: Sequence[Fold] = ()
    # Raises what a kernel would for a call's values. It runs before a definition, and if the outputs are empty.
    check_values: Callable[[str, Call], None] | None = None
    # Whether the host waits for the GPU even with Triton, so that a CUDA graph cannot hold the call.
    waits: bool = False


class Operator:
    """A ``torch.ops.visops`` operator. Call it with all its arguments, by position."""

    def __init__(self, schema: Schema, describe: Callable[..., Any], source: Source, traits: Traits) -> None:
        self.name, self.schema, self.describe, self.traits = schema.name, schema, describe, traits
        self.implementations = Implementations(schema, source, traits.check_values)
        runner = Runner(describe, self.implementations)
        # Both go around autograd, for a caller that knows the call to be plain.
        self.run_plain, self.into = runner.run, runner.into
        self.derivatives = Derivatives(schema, self, traits.saves, traits.constants, traits.detached, traits.linear_in)
        kernels = self.run_plain, self._autograd_kernel
        self.overload = register(schema, describe, *kernels, traits.folds, traits.autocast, traits.waits)
        self._flop_formula: Callable[[Call], int] | None = None
        OPERATORS[self.name] = self

    def __call__(self, *args: Any) -> Any:
        if is_plain(self.schema.tensors(args)):
            return self.derivatives.record(self.run_plain, args, has_dual_level())
        self.schema.check_tensors(args)
        if onnx.is_exporting():
            return self._translate(args)
        if torch.jit.is_tracing():
            onnx.require_torchscript_rule(self.name)
            # It turns sizes into tensors, and then cannot record a list of them.
            args = tuple([*map(int, arg)] if i in self.schema.integer_lists else arg for i, arg in enumerate(args))
        if self._flop_formula is not None and not torch.compiler.is_compiling():
            flops.tell_counters(self.schema, self.overload, self._flop_formula)
        return self.overload(*args)

    def variant(self, suffix: str, **fixed: Any) -> "Operator":
        """Register this operator again, under a longer name and with other `fixed` values.

        A released schema never changes, so this is how an operator gains a setting. Rules are declared anew.
        """
        schema = Schema(self.name + suffix, self.schema.inputs, self.schema.outputs, self.schema.returns_list)
        return Operator(schema, self.describe, self.implementations.source._replace(fixed=fixed), self.traits)

    def flops(self, formula: Callable[[Call], int]) -> None:
        """Set ``formula(call)``, the operations that ``FlopCounterMode`` counts. A multiply-add is two."""
        self._flop_formula = formula

    def _autograd_kernel(self, keys: Any, *args: Any) -> Any:
        if is_plain(self.schema.tensors(args)):
            return self.derivatives.record(self.run_plain, args, torch_internals.is_forward_mode_enabled())
        # A graph that already holds the operator, such as an ExportedProgram, gets here when the exporter retraces it.
        if onnx.is_exporting() and torch_internals.is_making_fx_after_dispatch():
            return self._translate(args)
        return self.derivatives.dispatch(self.overload, keys, args)

    def _translate(self, args: Sequence[Any]) -> Any:
        onnx.require_release(self.name)
        return onnx.as_described(self.describe(*args), self.implementations.for_onnx()(*args))


def operator(
    *outputs: str,
    fallback: Literal["reference", "host"] | None = None,
    fixed: Mapping[str, Any] = {},
    known_as: str = "",
    **traits: Any,
) -> Callable[[Callable[..., Any]], Operator]:
    """Register a function's name as an `Operator`, whose schema comes from the function's annotations.

    The function checks the arguments and returns the `TensorSpec` of each output. The family's ``reference``, ``cpu``
    and ``gpu`` modules hold a function of the same name, which takes a `Call` and writes every element of its outputs.
    Inputs have any strides; an output is contiguous or channels-last, whatever the inputs are. A back end whose module
    the family lacks runs the reference, and a reference may instead be a `definition`. The function in ``onnx``, if
    there is one, takes a `Call` and returns the outputs.

    A ``cpu`` function that does nothing but take workspaces and launch kernels, in a way that no tensor's values
    decide, may return its last `Launch`. Later calls with the same shapes, strides, dtypes and settings then skip it.
    They skip every ``gpu`` function, which is written for that.

    Args:
        outputs: Their names, if there are several.
        fallback: What a back end runs that has no function of this name: the reference, or the CPU's on a copy.
        fixed: What each `Call` holds beyond the schema, for a `variant` to change.
        known_as: The function that users call, for errors, if its name is another.
        traits: The fields of `Traits`.
    """

    def declare(describe: Callable[..., Any]) -> Operator:
        inputs = inspect.get_annotations(describe)
        schema = Schema(describe.__name__, inputs, outputs, get_origin(inputs.pop("return")) is list, known_as)
        source = Source(describe.__module__.rpartition(".")[0], describe.__name__, fallback, fixed)
        return Operator(schema, describe, source, Traits(**traits))

    return declare
