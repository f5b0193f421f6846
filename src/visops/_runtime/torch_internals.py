"""Every name of PyTorch's that is private, or that differs between its releases. No other module may use one.

None is needed to import visops or to train with it: each that this PyTorch lacks has a slower stand-in. Those that
only a tracer reaches are looked up when it does.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad, profiler

_C: Any = torch._C
# The names that this PyTorch lacks, and whose stand-ins cost speed.
MISSING: list[str] = []


def _find(path: str, stand_in: Any = None) -> Any:
    try:
        return functools.reduce(getattr, path.split("."), torch)
    except AttributeError:
        MISSING.append(f"torch.{path}")
        return stand_in


def is_at_least(release: str) -> bool:
    """Whether PyTorch is this ``major.minor`` or later, counting the builds that lead up to it."""
    return _numbers(torch.__version__) >= _numbers(release)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _maybe() -> bool:
    return True


def _has_no_storage(tensor: Tensor) -> bool:
    try:
        tensor.untyped_storage()
    except RuntimeError:
        return True
    return False


@contextlib.contextmanager
def _autocast_off() -> Iterator[None]:
    with contextlib.ExitStack() as blocks:
        for device_type in filter(torch.is_autocast_enabled, AUTOCAST_KEYS):
            blocks.enter_context(torch.autocast(device_type, enabled=False))
        yield


# Early releases cannot tell torch.export from torch.compile, which runs eagerly whatever raises while it traces.
is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)
# The shared library through which PyTorch's C interface, and its OpenMP, are found.
LIBRARY_PATH: str = "torch_cpu.dll" if sys.platform == "win32" else _C.__file__
# Windows finds no function through a library that only links to it.
OPENMP_PATH: str = "libiomp5md.dll" if sys.platform == "win32" else _C.__file__

AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA", "mps": "AutocastMPS", "xpu": "AutocastXPU"}
KEEPS_STRIDES = getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)
BREAKS_CUDA_GRAPHS = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
_BREAKS_HAVE_REASONS = is_at_least("2.7")

# Every call asks these, so they are looked up once.
keys_of = _find("_C._dispatch_keys")
thread_keys = _find("_C._dispatch_tls_local_include_set")
is_any_autocast_enabled = _find("_C._is_any_autocast_enabled", _maybe)
has_function_mode = _find("_C._is_torch_function_mode_enabled", _maybe)
is_jit_tracing = _find("_C._is_tracing", torch.jit.is_tracing)
is_transformed = _find("_C._functorch.is_functorch_wrapped_tensor", _has_no_storage)
is_fake = _find("_subclasses.fake_tensor.is_fake", lambda tensor: hasattr(tensor, "fake_mode"))
is_forward_mode_enabled = _find("autograd.forward_ad._is_fwd_grad_enabled", _maybe)
dispatch_modes = _find("utils._python_dispatch._get_current_dispatch_mode_stack", list)
without_autocast = _find("_C._DisableAutocast", _autocast_off)
cpu_multiplies_bfloat16 = _find("cpu._is_avx512_bf16_supported", lambda: False)

# torch.autograd.Function refuses to run inside a torch.func transform; its base class serves one level of it.
SingleLevelFunction = _find("autograd.function._SingleLevelFunction", torch.autograd.Function)
allowing_single_level = _find("_functorch.utils.enable_single_level_autograd_function", contextlib.nullcontext)

_parse_key = _find("_C._parse_dispatch_key")
_excluding_keys = _find("_C._ExcludeDispatchKeyGuard")
_setting_exclusion = _find("_C._SetExcludeDispatchKeyGuard", lambda key, excluded: contextlib.nullcontext())
_setting_forward_mode = _find("autograd.forward_ad._set_fwd_grad_enabled", contextlib.nullcontext)
_below_autograd = _find("_C._AutoDispatchBelowAutograd", contextlib.nullcontext)
_after_autograd = _find("_C._after_autograd_keyset")


def _any_requires_grad(*values: Any) -> bool:
    for value in values:
        if _any_requires_grad(*value) if type(value) is list else value is not None and value.requires_grad:
            return True
    return False


any_requires_grad = getattr(_C, "_any_requires_grad", _any_requires_grad)


def key_bits(*names: str) -> int | None:
    """The ``raw_repr`` of a set of dispatch keys, or None if a call's keys cannot be compared with it."""
    if not (keys_of and thread_keys and _parse_key and hasattr(_C.DispatchKeySet, "raw_repr")):
        return None
    return functools.reduce(int.__or__, [_C.DispatchKeySet(_parse_key(name)).raw_repr() for name in names])


def skipping_autocast(device_type: str) -> Callable[[], Any]:
    """What makes a block in which one device's autocast does nothing."""
    if not (_parse_key and _excluding_keys):
        return _autocast_off
    return functools.partial(_excluding_keys, _C.DispatchKeySet(_parse_key(AUTOCAST_KEYS[device_type])))


def is_profiling() -> bool:
    return getattr(profiler, "_is_profiler_enabled", True)


def has_dual_level() -> bool:
    return getattr(forward_ad, "_current_level", 0) >= 0


def is_making_fx() -> bool:
    """Whether ``make_fx`` is tracing, before the dispatcher or after it. Importing its module takes a second."""
    module = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return module is not None and module.get_proxy_mode() is not None


def is_making_fx_after_dispatch() -> bool:
    return _C._get_dispatch_mode(_C._TorchDispatchModeKey.PROXY) is not None


def is_fake_without_symbols(tensor: Tensor) -> bool:
    mode = getattr(tensor, "fake_mode", None)
    return mode is not None and mode.shape_env is None


def assume(condition: Any) -> None:
    torch._check(condition)


def break_graph(reason: str) -> None:
    torch._dynamo.graph_break(reason) if _BREAKS_HAVE_REASONS else torch._dynamo.graph_break()


def redispatch_below_autograd(overload: Any, keys: Any, forward_mode: bool, args: Sequence[Any]) -> Any:
    with _setting_forward_mode(forward_mode), _below_autograd():
        return overload(*args) if _after_autograd is None else overload.redispatch(keys & _after_autograd, *args)


def goes_to_dense_cpu(keys: Any) -> bool:
    """Whether the next kernel after one at the ``BackendSelect`` key is the CPU's."""
    return keys.remove(_C.DispatchKey.BackendSelect).highestPriorityTypeId() == _C.DispatchKey.CPU


def redispatch_to_device(overload: Any, keys: Any, args: Sequence[Any]) -> Any:
    return overload.redispatch(keys.remove(_C.DispatchKey.BackendSelect), *args)


def unrecorded(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose own PyTorch calls autograd ignores, when `redispatch_below_autograd` reaches it."""
    return torch.no_grad()(kernel) if _below_autograd is contextlib.nullcontext else kernel


@contextlib.contextmanager
def autograd_restored() -> Iterator[None]:
    """Record a graph inside an operator's kernel, where the dispatcher and any mode have turned autograd off."""
    # Leaving inference mode also turns on grad mode and the autograd keys. Views need one more.
    with torch.inference_mode(False), _setting_exclusion(_C.DispatchKey.ADInplaceOrView, False):
        yield


@contextlib.contextmanager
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
