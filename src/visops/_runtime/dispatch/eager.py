"""Whether a call is plain: nothing traces, transforms or watches it, so a kernel may use its tensors' memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, is_fake
from torch.autograd import profiler
from torch.nn import Parameter


def _key_bits(*names: str) -> int:
    bits = 0
    for name in names:
        bits |= torch._C.DispatchKeySet(torch._C._parse_dispatch_key(name)).raw_repr()  # type: ignore[attr-defined, arg-type]
    return bits


_UNUSUAL_KEYS = ~_key_bits(
    "CPU", "CUDA", "BackendSelect", "ADInplaceOrView", "AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA"
)
# Every call asks these, so they are looked up once.
_thread_keys: Any = torch._C._dispatch_tls_local_include_set
_keys_of: Any = torch._C._dispatch_keys
_is_autocasting = torch._C._is_any_autocast_enabled
_has_function_mode = torch._C._is_torch_function_mode_enabled
_is_compiling = torch.compiler.is_compiling
_PROXY = torch._C._TorchDispatchModeKey.PROXY


def is_plain(tensors: Iterable[Any]) -> bool:
    """Whether the dispatcher, which costs more than a small kernel, would only call autograd and the kernel.

    Every entry point that goes around the dispatcher asks this. It knows what is usual, and answers no to all else.
    """
    if _is_compiling() or _is_autocasting() or _has_function_mode() or profiler._is_profiler_enabled:
        return False
    keys = _thread_keys().raw_repr()
    for tensor in tensors:
        if type(tensor) is not Tensor and type(tensor) is not Parameter:
            return False
        keys |= _keys_of(tensor).raw_repr()
    return not keys & _UNUSUAL_KEYS


@contextmanager
def hidden_from_jit_trace() -> Iterator[None]:
    """``torch.jit.trace`` records an operator as one node, yet goes on turning the sizes inside it into tensors."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def has_values(tensor: Tensor) -> bool:
    """Whether Python may read a tensor's values. They may not exist, or a tracer would take them for constants."""
    if _is_compiling() or torch.jit.is_tracing() or tensor.is_meta or is_fake(tensor):
        return False
    if torch._C._get_dispatch_mode(_PROXY) or torch._ops._get_dispatch_mode_pre_dispatch(_PROXY):
        return False
    return not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def check_sizes_may_vary(op: str, tensor: Tensor) -> None:
    """Refuse a tensor without values, unless its tracer can give a symbol to a size that they decide."""
    if _is_compiling():
        return
    if tensor.is_meta or (isinstance(tensor, FakeTensor) and tensor.fake_mode.shape_env is None):
        raise NotImplementedError(f"{op}: the values decide the result's size, and this tensor has none")
