"""Launching a kernel on a grid of blocks."""

import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
# The interpreter's time goes by the number of programs, not by their size.
TILE_GROWTH = 8 if INTERPRETED else 1

# The interpreter keeps the running program in global state.
_interpreter_lock = threading.Lock()


def kernel(function: Callable[..., None]) -> Any:
    """``triton.jit`` for an entry point. It does not specialise on parameters annotated as integers."""
    integers = [
        name for name, kind in inspect.get_annotations(function).items() if kind is tl.int32 or kind is tl.int64
    ]
    return triton.jit(function, do_not_specialize=integers)


def launch(function: Any, grid: Sequence[int], device: torch.device, *args: Any, **options: Any) -> None:
    """Run a `kernel` on the device's current stream. Only the grid's first side may exceed 65535."""
    if not all(grid):
        return
    if INTERPRETED:
        with _interpreter_lock, np.errstate(all="ignore"):
            function[tuple(grid)](*args, **options)
    else:
        with torch.cuda.device(device):
            function[grid](*args, **options)


def block(length: int, largest: int, smallest: int = 1) -> int:
    """The power of two that covers a length, within limits."""
    return max(smallest, min(largest, 1 << (length - 1).bit_length()))


def blocks(length: int, size: int) -> int:
    """How many blocks cover a length. ``triton.cdiv`` takes microseconds on the host."""
    return -(-length // size)
