"""Launching a kernel on a grid of blocks."""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from .. import recording
from ..recording import Recording, Step
from .failures import Reported

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
# The interpreter's time goes by the number of programs, not by their size.
TILE_GROWTH = 8 if INTERPRETED else 1
# Triton compiles a kernel for whether each address is a multiple of this.
ALIGNMENT = 16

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
    # A compiled kernel takes its constants too, and all by position.
    args += tuple([options.pop(name) for name in function.arg_names[len(args) :]])
    run = _start(function, grid, device, args, options)
    if noted := recording.current.get():
        noted.steps.append(_repeater(noted, _on_device(run, device), args))


def in_order() -> bool:
    """Whether sums must be repeatable. Such calls are not recorded, so they may use PyTorch outside any `step`."""
    if wanted := torch.are_deterministic_algorithms_enabled():
        recording.never_repeat()
    return wanted


def capability(device: torch.device) -> int:
    """An NVIDIA GPU's compute capability, such as 86. AMD's GPUs and the interpreter take the tiles of 80."""
    target = _target(device)
    return int(target.arch) if target.backend == "cuda" else 80


def atomic_width(sums: torch.Tensor) -> int:
    """How many values of this tensor one atomic adds."""
    return 4 if sums.dtype == torch.float32 and capability(sums.device) >= 90 else 1


def at_most_registers(count: int, device: torch.device) -> dict[str, int]:
    """An option of `launch`. Without a limit, NVIDIA's assembler may spill a few values to reach a round number."""
    return {"maxnreg": count} if _target(device).backend == "cuda" else {}


def block(length: int, largest: int, smallest: int = 1) -> int:
    """The power of two that covers a length, within limits."""
    return max(smallest, min(largest, 1 << (length - 1).bit_length()))


def blocks(length: int, size: int) -> int:
    """How many blocks cover a length. ``triton.cdiv`` takes microseconds on the host."""
    return -(-length // size)


@functools.cache
def _target(device: torch.device) -> GPUTarget:
    if INTERPRETED:
        return GPUTarget("interpreter", 0, 32)
    with Reported(), _selected(device):
        return triton.runtime.driver.active.get_current_target()


def _start(function: Any, grid: Sequence[int], device: torch.device, args: Sequence[Any], options: Any) -> Any:
    """Compile a kernel if need be, and launch it. The result launches it again, on the current device."""
    if INTERPRETED:
        run = _interpreted(function[tuple(grid)])
        run(*args)
    else:
        with Reported(), _selected(device):
            run = function.warmup(*args, grid=grid, **options)[(*grid, 1, 1)[:3]]
            run(*args)
    return run


def _repeater(noted: Recording, run: Callable[..., None], args: tuple[Any, ...]) -> Step | None:
    """The launch as a step, which skips Triton's search for the compiled kernel."""
    bind = noted.binder(args, by_address=True)
    if bind is None:
        return None
    alignments = {noted.place_of(t, by_address=True): t.data_ptr() % ALIGNMENT for t in recording.tensors_in(args)}

    def repeat(values: Any) -> bool:
        for place, alignment in alignments.items():
            if values[place].data_ptr() % ALIGNMENT != alignment:
                return True
        try:
            run(*bind(values))
        except Exception:  # The function meets it again, and reports it.
            return True
        return False

    return repeat


def _selected(device: torch.device) -> torch.cuda.device:
    # -1 selects nothing, for the CPU tensors of a stand-in for the GPU.
    return torch.cuda.device(-1 if device.index is None else device.index)


def _on_device(run: Callable[..., None], device: torch.device) -> Callable[..., None]:
    def switching(*args: Any) -> None:
        with _selected(device):
            run(*args)

    return switching if device.type == "cuda" and torch.cuda.device_count() > 1 else run


def _interpreted(run: Callable[..., None]) -> Callable[..., None]:
    def in_turn(*args: Any) -> None:
        with _interpreter_lock, np.errstate(all="ignore"):
            run(*args)

    return in_turn
