"""One registered operator: its schema, its back ends, and the way from a call to a kernel."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import forking
from ..checks import check_tensor
from ..memory import TensorSpec
from . import backends, flops, onnx
from .batching import Fold, batched_call
from .derivatives import Call, Derivatives
from .eager import hidden_from_jit_trace, is_plain
from .plans import Plan, signature

_LIBRARY = torch.library.Library("visops", "FRAGMENT")
_AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA", "mps": "AutocastMPS", "xpu": "AutocastXPU"}
_MOST_PLANS = 512
_CPU = torch.device("cpu")


class Operator:
    """A ``torch.ops.visops`` operator. Call it with all its arguments, by position.

    The function it is made from checks the arguments and returns the `TensorSpec` of each output. The family's
    ``reference``, ``cpu`` and ``gpu`` modules each hold a function of the same name, which takes the outputs, then
    the arguments, and writes every element of the outputs. Inputs have any strides; an output is contiguous or
    channels-last, whatever the inputs are. The function of that name in ``onnx`` takes the arguments and returns
    the outputs.

    A ``cpu`` function that does nothing but launch one kernel, in a way that no tensor's values decide, may return the
    `Launch`. Later calls with the same shapes, strides, dtypes and settings then go straight to the kernel.

    Args:
        saves: The tensors, by their names in the schema, that the backward rule reads.
        constants: Inputs whose derivative is zero, and outputs that have none.
        linear_in: Inputs in each of which the operator is linear. This gives it a forward derivative in them.
        autocast: Inputs that autocast turns to its low precision.
        folds: The ways in which ``vmap`` can become one call.
        borrows: For a back end that has no function of its own, the back end whose function it runs.
        check_values: Given a `Call` whose outputs are empty, so that no back end runs, raises what a back end would.
        name: In place of the function's, for a `variant`.
        keywords: What a `variant` adds to each call of the family's functions.
    """

    def __init__(
        self,
        schema: str,
        describe: Callable[..., Any],
        *,
        saves: Sequence[str] = (),
        constants: Sequence[str] = (),
        linear_in: Sequence[str] = (),
        autocast: Sequence[str] = (),
        folds: Sequence[Fold] = (),
        borrows: Mapping[str, str] | None = None,
        check_values: Callable[[str, Call], None] | None = None,
        name: str | None = None,
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or describe.__name__
        self._schema = schema
        self._options: dict[str, Any] = {"saves": saves, "constants": constants, "linear_in": linear_in}
        self._options |= {"autocast": autocast, "folds": folds, "borrows": borrows, "check_values": check_values}
        self._keywords = keywords or {}
        self._check_values = check_values
        self.describe = describe
        self.folds = folds
        self._family = describe.__module__.rpartition(".")[0]
        self._low_precision = autocast
        self._borrows = borrows or {}
        self._kernels: dict[str, Callable[..., Any]] = {}
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._flop_formula: Callable[[Call], int] | None = None

        # The output's layout follows the input's, so a compiler must not restride the input.
        _LIBRARY.define(self.name + schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
        self.overload = getattr(torch.ops.visops, self.name).default
        arguments = self.overload._schema.arguments
        self.input_names = tuple(argument.name for argument in arguments)
        self.output_names = tuple(result.name or "output" for result in self.overload._schema.returns)
        self.tensor_positions = tuple(i for i, argument in enumerate(arguments) if "Tensor" in str(argument.type))
        self._optional = {i for i, argument in enumerate(arguments) if "Optional" in str(argument.type)}
        self._lists = {i for i, argument in enumerate(arguments) if str(argument.type) == "List[Tensor]"}
        self._size_lists = {i for i, argument in enumerate(arguments) if str(argument.type) == "List[int]"}
        self.derivatives = Derivatives(self, saves, constants, linear_in)

        _LIBRARY.impl(self.name, _untraced(self._run), "CompositeExplicitAutograd")
        _LIBRARY.impl(self.name, _untraced(self._autograd_kernel), "Autograd", with_keyset=True)
        torch.library.register_fake(self.overload, self._fake, lib=_LIBRARY)
        torch.library.register_vmap(self.overload, self._vmap, lib=_LIBRARY)
        for device_type, key in _AUTOCAST_KEYS.items():
            _LIBRARY.impl(self.name, self._autocast_kernel(device_type, key), key)

    def __call__(self, *args: Any) -> Any:
        if is_plain(self.tensors(args)):
            return self.derivatives.record(self._run, args, forward_ad._current_level >= 0)
        self._check_tensors(args)
        if onnx.is_exporting():
            return onnx.translate(self, args)
        if torch.jit.is_tracing():
            onnx.require_torchscript_rule(self.name)
            # It turns sizes into tensors, and then cannot record a list of them.
            args = tuple([*map(int, arg)] if place in self._size_lists else arg for place, arg in enumerate(args))
        if self._flop_formula is not None and not torch.compiler.is_compiling():
            flops.tell_counters(self, self._flop_formula)
        return self.overload(*args)

    def variant(self, suffix: str, **keywords: Any) -> "Operator":
        """Register this operator again, under a longer name, to call the family's functions with these keywords.

        A released schema never changes, so this is how an operator gains a setting. Rules are declared anew.
        """
        return Operator(self._schema, self.describe, **self._options, name=self.name + suffix, keywords=keywords)

    def flops(self, formula: Callable[[Call], int]) -> None:
        """Set ``formula(call)``, the operations that ``FlopCounterMode`` counts. A multiply-add is two."""
        self._flop_formula = formula

    def implementation(self, module: str) -> Callable[..., Any]:
        """The function of this operator's name in one of its family's modules."""
        with forking.first_call:
            function = getattr(importlib.import_module(f"{self._family}.{module}"), self.describe.__name__, None)
        if function is None:
            raise NotImplementedError(f"{self.name}: there is no {module} implementation of this operator")
        return functools.partial(function, **self._keywords) if self._keywords else function

    def by_name(self, args: Sequence[Any], result: Any) -> dict[str, Any]:
        """A call's arguments and outputs, by their names in the schema."""
        outputs = (result,) if len(self.output_names) == 1 else result
        return dict(zip(self.input_names + self.output_names, (*args, *outputs), strict=True))

    def into(self, buffers: Sequence[Tensor], *args: Any, **options: Any) -> None:
        """Write the outputs into a caller's tensors, outside autograd. `options` go to the back end's function.

        The call must be plain, and no buffer may share memory with another tensor of it.
        """
        device = self._device(args)
        specs = self.describe(*args)
        specs = [specs] if isinstance(specs, TensorSpec) else specs
        for name, buffer, spec in zip(self.output_names, buffers, specs, strict=True):
            self._check_buffer(name, buffer, spec, device)
        with torch.no_grad():
            dense = [buffer if _is_dense(buffer) else buffer.contiguous() for buffer in buffers]
            if any(buffer.numel() for buffer in dense):
                self._kernel(device)(*dense, *args, **options)
            else:
                self._check_without_kernel(args)
            for buffer, written in zip(buffers, dense, strict=True):
                if written is not buffer:
                    buffer.copy_(written)
        torch.autograd.graph.increment_version(buffers)

    def tensors(self, args: Sequence[Any]) -> list[Any]:
        """Whatever a call gives in the places of tensors."""
        tensors = []
        for position in self.tensor_positions:
            value = args[position]
            if type(value) is list and position in self._lists:
                tensors += value
            elif value is not None or position not in self._optional:
                tensors.append(value)
        return tensors

    def _run(self, *args: Any) -> Any:
        key = signature(args)
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = Plan(self._device(args), self.describe(*args))
        return plan.run(self._kernel, self._check_without_kernel, args)

    def _check_without_kernel(self, args: Sequence[Any]) -> None:
        if self._check_values is not None:
            self._check_values(self.name, Call(**dict(zip(self.input_names, args, strict=True))))

    def _autograd_kernel(self, keys: torch._C.DispatchKeySet, *args: Any) -> Any:
        if is_plain(self.tensors(args)):
            return self.derivatives.record(self._run, args, forward_ad._is_fwd_grad_enabled())
        # A graph that already holds the operator, such as an ExportedProgram, gets here when the exporter retraces it.
        if onnx.is_exporting() and torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
            return onnx.translate(self, args)
        return self.derivatives.dispatch(keys, *args)

    def _fake(self, *args: Any) -> Any:
        device = self._device(args)
        specs = self.describe(*args)
        if isinstance(specs, TensorSpec):
            return specs.empty(device)
        return type(specs)(spec.empty(device) for spec in specs)

    def _vmap(self, info: Any, batch_dims: Sequence[Any], *args: Any) -> Any:
        return batched_call(self, info.batch_size, batch_dims, args)

    def _autocast_kernel(self, device_type: str, key: str) -> Callable[..., Any]:
        keys = torch._C.DispatchKeySet(torch._C._parse_dispatch_key(key))  # type: ignore[arg-type]

        def lower(value: Any) -> Any:
            if isinstance(value, list):
                return [lower(tensor) for tensor in value]
            eligible = value is not None and value.is_floating_point() and value.dtype != torch.float64
            return value.to(torch.get_autocast_dtype(device_type)) if eligible else value

        def kernel(*args: Any) -> Any:
            # Autocast must not reach the reference's own products, which hold geometry.
            with torch._C._ExcludeDispatchKeyGuard(keys):
                named = zip(self.input_names, args, strict=True)
                return self.overload(*(lower(arg) if name in self._low_precision else arg for name, arg in named))

        return kernel

    def _check_tensors(self, args: Sequence[Any]) -> None:
        for position in self.tensor_positions:
            value = args[position]
            if value is not None or position not in self._optional:
                for tensor in value if type(value) is list and position in self._lists else (value,):
                    check_tensor(self.name, self.input_names[position], tensor)

    def _device(self, args: Sequence[Any]) -> torch.device:
        device = None
        for position in self.tensor_positions:
            value = args[position]
            for tensor in value if position in self._lists else () if value is None else (value,):
                if device is None:
                    device = tensor.device
                elif tensor.device != device:
                    name, first = self.input_names[position], self.input_names[self.tensor_positions[0]]
                    raise ValueError(f"{self.name}: {name} must be on {device}, like {first}, got {tensor.device}")
        return device or _CPU

    def _check_buffer(self, name: str, buffer: Tensor, spec: TensorSpec, device: torch.device) -> None:
        if buffer.shape != tuple(spec.shape):
            raise ValueError(f"{self.name}: {name} must have shape {tuple(spec.shape)}, got {tuple(buffer.shape)}")
        if buffer.dtype != spec.dtype:
            raise TypeError(f"{self.name}: {name} must be {spec.dtype}, got {buffer.dtype}")
        if buffer.device != device:
            raise ValueError(f"{self.name}: {name} must be on {device}, got {buffer.device}")

    def _kernel(self, device: torch.device) -> Callable[..., Any]:
        name = backends.select("cpu" if device == _CPU else device.type)
        if name not in self._kernels:
            lender = self._borrows.get(name)
            runs = backends.default("cpu") if lender == "numba" else lender or name
            self._kernels[name] = self.implementation(backends.MODULES[runs])
        return self._kernels[name]


def operator(schema: str, **options: Any) -> Callable[[Callable[..., Any]], Operator]:
    """Register the decorated function's name as an `Operator` with this schema.

    Exported programs name operators and their arguments, so a released schema never changes.
    """
    return lambda describe: Operator(schema, describe, **options)


def _untraced(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        if not torch._C._is_tracing():
            return kernel(*args)
        with hidden_from_jit_trace():
            return kernel(*args)

    return call


def _is_dense(tensor: Tensor) -> bool:
    return tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last)
