"""Every name of PyTorch's that is private, or that differs between its releases. No other module may use one."""

# ruff: noqa: F401
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.fake_tensor import FakeTensor, is_fake
from torch.autograd import forward_ad, profiler
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack as dispatch_modes
from torch.utils._pytree import tree_leaves, tree_map

_C: Any = torch._C

# The shared library through which PyTorch's C interface, and its OpenMP, are found.
LIBRARY_PATH: str = "torch_cpu.dll" if sys.platform == "win32" else _C.__file__

# torch.autograd.Function refuses to run inside a torch.func transform; its base class serves one level of it.
SingleLevelFunction: Any = torch.autograd.function._SingleLevelFunction

# Every call asks some of these, so they are looked up once.
keys_of = _C._dispatch_keys
thread_keys = _C._dispatch_tls_local_include_set
is_any_autocast_enabled = _C._is_any_autocast_enabled
has_function_mode = _C._is_torch_function_mode_enabled
any_requires_grad = _C._any_requires_grad
is_jit_tracing = _C._is_tracing
is_transformed = _C._functorch.is_functorch_wrapped_tensor
is_forward_mode_enabled = forward_ad._is_fwd_grad_enabled

without_keys = _C._ExcludeDispatchKeyGuard
without_autocast = _C._DisableAutocast
assume = torch._check


def key_set(name: str) -> Any:
    return _C.DispatchKeySet(_C._parse_dispatch_key(name))


def is_profiling() -> bool:
    return profiler._is_profiler_enabled


def has_dual_level() -> bool:
    return forward_ad._current_level >= 0


def is_making_fx() -> bool:
    return _C._get_dispatch_mode(_C._TorchDispatchModeKey.PROXY) is not None


def is_making_fx_before_dispatch() -> bool:
    return torch._ops._get_dispatch_mode_pre_dispatch(_C._TorchDispatchModeKey.PROXY) is not None


def cpu_multiplies_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def break_graph(reason: str) -> None:
    torch._dynamo.graph_break(reason)


def redispatch_below_autograd(overload: Any, keys: Any, forward_mode: bool, args: Sequence[Any]) -> Any:
    with forward_ad._set_fwd_grad_enabled(forward_mode), _C._AutoDispatchBelowAutograd():
        return overload.redispatch(keys & _C._after_autograd_keyset, *args)


@contextmanager
def autograd_restored() -> Iterator[None]:
    """Record a graph inside an operator's kernel, where the dispatcher and any mode have turned autograd off."""
    # Leaving inference mode also turns on grad mode and the autograd keys. Views need one more.
    with torch.inference_mode(False), _C._SetExcludeDispatchKeyGuard(_C.DispatchKey.ADInplaceOrView, False):
        yield


@contextmanager
def jit_trace_paused() -> Iterator[None]:
    state = _C._get_tracing_state()
    _C._set_tracing_state(None)
    try:
        yield
    finally:
        _C._set_tracing_state(state)


def running_function(frame: FrameType) -> type | None:
    """The autograd function whose ``forward`` this frame runs, if any."""
    return getattr(frame.f_locals.get("ctx"), "_forward_cls", None)


def scan(step: Callable[..., Any], carry: list[Tensor], rows: list[Tensor], shared: tuple[Tensor, ...]) -> Any:
    from torch._higher_order_ops.scan import scan_op

    return scan_op(step, carry, rows, shared)


def padding_for_pad(layer: nn.Conv2d) -> Sequence[int]:
    """A layer's padding on each side, in the order of ``torch.nn.functional.pad``."""
    return layer._reversed_padding_repeated_twice
