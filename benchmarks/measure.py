"""Times, agreement and peak memory."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch.utils._pytree import tree_leaves

from .workload import Call, Options, Peer, Trial, Workload

Key = TypeVar("Key")
Clock = Callable[[], float]
ROUNDS, LEAST_ROUNDS = 7, 3


class Effort(NamedTuple):
    """Seconds per contender: how long to keep calling a quick one, and when to give a slow one no further turn."""

    least: float
    most: float


def interleaved(
    calls: Mapping[Key, Call], options: Options, effort: Effort, clocks: Mapping[Key, Clock | None] = {}
) -> dict[Key, list[float]]:
    """The median milliseconds of each warmed-up call in each of its turns. A slow spell then falls on all of them."""
    synchronize = torch.cuda.synchronize if options.place == "cuda" else lambda: None
    least, most = (0, 0) if options.tiny else effort
    turns: dict[Key, list[float]] = {key: [] for key in calls}
    spent = dict.fromkeys(calls, 0.0)
    for number in range(ROUNDS):
        for key, call in calls.items():
            if number >= LEAST_ROUNDS and spent[key] >= most:
                continue
            clock, times, began = clocks.get(key) or time.perf_counter, [], time.perf_counter()
            while not times or time.perf_counter() < began + least / ROUNDS:
                synchronize()
                start = clock()
                call()
                synchronize()
                times.append(clock() - start)
            turns[key].append(rounded(1e3 * statistics.median(times)))
            spent[key] += time.perf_counter() - began
    return turns


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def warm_up_and_check(workload: Workload, trial: Trial, options: Options) -> list[Peer]:
    """Call every contender once, stop if their results differ, and return the peers that take part."""
    results = {layout: call() for layout, call in trial.ours.items()}
    if not options.peers:
        return []
    peers = [peer for peer in trial.peers if peer.is_installed()]
    checks = [Peer("the definition", trial.expected)] if trial.expected else []
    is_half = any(tensor.dtype == torch.bfloat16 for tensor in trial.inputs)
    # A GPU's convolutions use TF32 by default.
    tolerance = 3e-2 if is_half else 5e-3 if options.place == "cuda" else 1e-3
    for peer in peers + checks:
        want = peer.call()
        for layout, got in results.items() if peer.same_result else ():
            if peer in checks and isinstance(want, torch.Tensor):
                got = got[: len(want)]
            check_agreement(f"{workload.name} {layout} differs from {peer.name}", got, want, tolerance)
    return peers


def check_agreement(subject: str, got: Any, want: Any, tolerance: float) -> None:
    for ours, theirs in zip(_tensors(got), _tensors(want), strict=True):
        if ours.shape != theirs.shape:
            raise SystemExit(f"{subject}: shape {tuple(ours.shape)} against {tuple(theirs.shape)}")
        error = float((ours - theirs).abs().max())
        allowed = tolerance * float(theirs.abs().max()) if theirs.is_floating_point() else 0
        if not error <= allowed:
            raise SystemExit(f"{subject} by {error:.3g}, where {allowed:.3g} is allowed")


def size_of(tensors: Any) -> int:
    return sum(tensor.nbytes for tensor in _tensors(tensors))


def _tensors(result: Any) -> list[torch.Tensor]:
    """A result's tensors. Lists of numbers count as one."""
    leaves = tree_leaves(result)
    return [torch.tensor(leaves)] if leaves and isinstance(leaves[0], int | float) else leaves


def peak_beyond_outputs(call: Call, options: Options) -> int | None:
    """The most memory that a call holds beyond what it returns, or None where the system does not tell."""
    if options.place == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        outputs = call()
        return max(0, torch.cuda.max_memory_allocated() - before - size_of(outputs))
    if platform.libc_ver()[0] != "glibc":
        return None
    # Freed blocks that are still resident would hide the call's own.
    ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    before = _resident("VmRSS")
    outputs = call()
    return max(0, _resident("VmHWM") - before - size_of(outputs))


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
