"""Whether a call is plain: nothing traces, transforms or watches it, so a kernel may use its tensors' memory."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.nn import Parameter

from .. import torch_internals
from ..torch_internals import has_function_mode, is_any_autocast_enabled, is_profiling, keys_of, thread_keys

_USUAL_KEYS = torch_internals.key_bits(
    "CPU", "CUDA", "BackendSelect", "ADInplaceOrView", "AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA"
)


def is_plain(tensors: Iterable[Any]) -> bool:
    """Whether the dispatcher, which costs more than a small kernel, would only call autograd and the kernel.

    Every entry point that goes around the dispatcher asks this. It knows what is usual, and answers no to all else.
    """
    if is_compiling() or not _USUAL_KEYS or is_any_autocast_enabled() or has_function_mode() or is_profiling():
        return False
    keys = thread_keys().raw_repr()
    for tensor in tensors:
        if type(tensor) is not Tensor and type(tensor) is not Parameter:
            return False
        keys |= keys_of(tensor).raw_repr()
    return keys | _USUAL_KEYS == _USUAL_KEYS


def has_values(tensor: Tensor) -> bool:
    """Whether Python may read a tensor's values. They may not exist, or a tracer would take them for constants."""
    if is_compiling() or torch.jit.is_tracing() or tensor.is_meta or torch_internals.is_fake(tensor):
        return False
    return not torch_internals.is_making_fx() and not torch_internals.is_transformed(tensor)
