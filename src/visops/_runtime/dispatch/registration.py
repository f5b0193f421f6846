"""An operator's place in PyTorch's dispatcher, through which every call goes that is not plain."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import torch_internals
from ..memory import TensorSpec
from .batching import Fold, batched_call
from .schema import Schema

_LIBRARY = torch.library.Library("visops", "FRAGMENT")


def register(
    schema: Schema,
    describe: Callable[..., Any],
    run: Callable[..., Any],
    record: Callable[..., Any],
    folds: Sequence[Fold],
    autocast: Sequence[str],
    waits: bool,
) -> Any:
    """Define an operator with a kernel, an autograd kernel of ``(keys, *args)``, and the rest. Returns its overload."""
    # The output's layout follows the input's, so a compiler must not restride the input.
    tags = [torch.Tag.pt2_compliant_tag, torch_internals.KEEPS_STRIDES]
    _LIBRARY.define(str(schema), tags=tags + torch_internals.BREAKS_CUDA_GRAPHS if waits else tags)
    overload = getattr(torch.ops.visops, schema.name).default

    def fake(*args: Any) -> Any:
        device, specs = schema.device(args), describe(*args)
        return specs.empty(device) if isinstance(specs, TensorSpec) else type(specs)(s.empty(device) for s in specs)

    def batched(info: Any, batch_dims: Sequence[Any], *args: Any) -> Any:
        return batched_call(schema, overload, folds, info.batch_size, batch_dims, args)

    _LIBRARY.impl(schema.name, untraced(torch_internals.unrecorded(run)), "CompositeExplicitAutograd")
    _LIBRARY.impl(schema.name, untraced(record), "Autograd", with_keyset=True)
    torch.library.register_fake(overload, fake, lib=_LIBRARY)
    torch.library.register_vmap(overload, batched, lib=_LIBRARY)
    lowered = [name in autocast for name in schema.input_names]
    for device_type, key in torch_internals.AUTOCAST_KEYS.items():
        _LIBRARY.impl(schema.name, _autocast_kernel(overload, lowered, device_type), key)
    return overload


def untraced(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """``torch.jit.trace`` records an operator as one node, yet goes on turning the sizes inside it into tensors."""

    def call(*args: Any) -> Any:
        if not torch_internals.is_jit_tracing():
            return kernel(*args)
        with torch_internals.jit_trace_paused():
            return kernel(*args)

    return call


def _autocast_kernel(overload: Any, lowered: Sequence[bool], device_type: str) -> Callable[..., Any]:
    without_autocast = torch_internals.skipping_autocast(device_type)

    def lower(value: Any) -> Any:
        if isinstance(value, list):
            return [lower(tensor) for tensor in value]
        eligible = value is not None and value.is_floating_point() and value.dtype != torch.float64
        return value.to(torch.get_autocast_dtype(device_type)) if eligible else value

    def kernel(*args: Any) -> Any:
        # Autocast must not reach the reference's own products, which hold geometry.
        with without_autocast():
            return overload(*(lower(arg) if lowers else arg for arg, lowers in zip(args, lowered, strict=True)))

    return kernel
