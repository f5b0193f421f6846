"""Finding an operator's function for a back end, in whichever modules its family has."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .. import forking
from ..recording import tensors_in
from . import backends
from .definitions import Definition
from .schema import Call, Schema

# A function of a call's outputs followed by its arguments. It returns None unless a plan may record it.
Filler = Callable[..., Any]
_CPU = torch.device("cpu")


class Source(NamedTuple):
    """Where an operator's functions are."""

    package: str
    function: str
    # What a back end runs if its module lacks the function: the reference, or the CPU's function on a copy. A GPU
    # without Triton runs the latter too, unless the user names the reference.
    fallback: Literal["reference", "host"] | None = None
    # What each `Call` holds beyond the schema.
    fixed: Mapping[str, Any] = {}
    # For the gradient of another operator: that one's schema and function, and the inputs.
    gradient_of: tuple[Schema, str, Sequence[str]] | None = None


class Implementations:
    def __init__(self, schema: Schema, source: Source, check_values: Callable[[str, Call], None] | None) -> None:
        self.schema, self.source, self._check_values = schema, source, check_values
        self._fillers: dict[str, Filler] = {}

    def on(self, device: torch.device) -> Filler:
        """What fills the outputs of a call on this device, on the back end that is chosen now."""
        name = self._backend_for(device)
        return self._fillers.get(name) or self._new_filler(name)

    def runs_on(self, device: torch.device) -> str:
        """As `runs`, for the back end that is chosen now."""
        return self.runs(self._backend_for(device))

    def runs(self, backend: str) -> str:
        """What a back end runs: its own function (its name), the ``"reference"``, or the CPU's on the ``"host"``."""
        if backend == "host":
            return backend
        module = self._module(backends.MODULES[backend])
        if backend == "reference" or hasattr(module, self.source.function):
            return backend
        if module is not None and self.source.fallback is None:
            raise self._missing(backends.MODULES[backend])
        return "host" if self.source.fallback == "host" and backend != "numba" else "reference"

    def for_onnx(self) -> Callable[..., Any]:
        """A function of the arguments that the exporter can trace: the family's own, or else the definition."""
        if function := self._find("onnx"):
            return lambda *args: function(self._call(self.schema.input_names, args))
        reference = self._find("reference")
        if isinstance(reference, Definition) and not reference.padded_with:
            return reference
        raise self._missing("onnx")

    def check_values(self, args: Sequence[Any]) -> None:
        if self._check_values is not None:
            self._check_values(self.schema.name, self._call(self.schema.input_names, args))

    def _backend_for(self, device: torch.device) -> str:
        is_cpu = device == _CPU
        name = backends.select("cpu" if is_cpu else device.type)
        return self._without_triton() if name == "reference" and not is_cpu and not backends.requested() else name

    def _without_triton(self) -> str:
        return "host" if self.source.fallback == "host" else "reference"

    def _new_filler(self, name: str) -> Filler:
        function = self._function(name)
        if name == "triton" and self.runs(name) == name:
            function = functools.partial(self._or_without_triton, function, set())
        names = self.schema.output_names + self.schema.input_names
        self._fillers[name] = lambda *values, **options: function(self._call(names, values, **options))
        return self._fillers[name]

    def _or_without_triton(self, function: Callable[[Call], None], failed: set[Any], call: Call) -> bool | None:
        """Failing to compile takes seconds, so a kind of call that has failed is not tried again."""
        if not failed or _kind(call) not in failed or backends.requested():
            try:
                function(call)
                return True
            except backends.KernelFailure as failure:
                backends.give_up(self.schema.name, failure)
                failed.add(_kind(call))
        self._function(self._without_triton())(call)
        return None

    def _function(self, backend: str) -> Callable[[Call], Any]:
        runs = self.runs(backend)
        if runs == "host":
            return functools.partial(self._on_a_copy, self._function(backends.default("cpu")))
        function = self._find(backends.MODULES[runs])
        if isinstance(function, Definition):
            return functools.partial(self._checked, functools.partial(function.fill_outputs, self.schema))
        if function is None and self.source.gradient_of:
            forward, name, variables = self.source.gradient_of
            fill = getattr(self._module("reference"), name).fill_gradients
            return functools.partial(self._checked, functools.partial(fill, forward, self.schema, variables))
        if function is None:
            raise self._missing("reference")
        return function

    def _call(self, names: Sequence[str], values: Sequence[Any], **options: Any) -> Call:
        call = Call()
        vars(call).update(zip(names, values, strict=True), **self.source.fixed, **options)
        return call

    def _checked(self, fill: Callable[[Call], None], call: Call) -> None:
        """A definition sees only a chunk, and may be traced, so it cannot refuse a value itself."""
        if self._check_values is not None:
            self._check_values(self.schema.name, call)
        fill(call)

    def _on_a_copy(self, function: Callable[[Call], Any], call: Call) -> None:
        copy = Call(**vars(call))
        for name, value in vars(call).items():
            if isinstance(value, Tensor):
                is_output = name in self.schema.output_names
                setattr(copy, name, torch.empty_like(value, device=_CPU) if is_output else value.cpu())
        function(copy)
        for name in self.schema.output_names:
            getattr(call, name).copy_(getattr(copy, name))

    def _find(self, module: str) -> Any:
        return getattr(self._module(module), self.source.function, None)

    def _module(self, name: str) -> Any:
        name = f"{self.source.package}.{name}"
        with forking.first_call:
            return importlib.import_module(name) if importlib.util.find_spec(name) else None

    def _missing(self, module: str) -> NotImplementedError:
        return NotImplementedError(f"{self.schema.name}: there is no {module} implementation of this operator")


def _kind(call: Call) -> tuple[Any, ...]:
    """What most often decides whether a kernel compiles."""
    tensors = tensors_in(list(vars(call).values()))
    return torch.are_deterministic_algorithms_enabled(), *[(tensor.device, tensor.dtype) for tensor in tensors]
