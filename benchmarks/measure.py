"""Times, agreement and peak memory."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch.utils._pytree import tree_leaves

from .workload import Call, Options, Peer, Trial, Workload

Key = TypeVar("Key")
ROUNDS = 5


class Effort(NamedTuple):
    """Seconds per contender: how long to keep calling a quick one, and when to give a slow one no further turn."""

    least: float
    most: float


def interleaved(calls: Mapping[Key, Call], options: Options, effort: Effort) -> dict[Key, float]:
    """Each warmed-up call's median time in seconds. They take turns, so that a slow spell falls on all of them."""
    synchronize = torch.cuda.synchronize if options.place == "cuda" else lambda: None
    least, most = (0, 0) if options.tiny else effort
    samples: dict[Key, list[float]] = {key: [] for key in calls}
    for _ in range(ROUNDS):
        for key, call in calls.items():
            if samples[key] and sum(samples[key]) >= most:
                continue
            turn_ends = time.perf_counter() + least / ROUNDS
            while True:
                synchronize()
                start = time.perf_counter()
                call()
                synchronize()
                samples[key].append(time.perf_counter() - start)
                if time.perf_counter() >= turn_ends:
                    break
    return {key: statistics.median(times) for key, times in samples.items()}


def warm_up_and_check(workload: Workload, trial: Trial, options: Options) -> list[Peer]:
    """Call every contender once, stop if their results differ, and return the peers that take part."""
    results = {layout: call() for layout, call in trial.ours.items()}
    if not options.peers:
        return []
    peers = [peer for peer in trial.peers if peer.is_installed()]
    checks = [Peer("the definition", trial.expected)] if trial.expected else []
    # A GPU's convolutions use TF32 by default.
    tolerance = 3e-2 if options.dtype != torch.float32 else 5e-3 if options.place == "cuda" else 1e-3
    for peer in peers + checks:
        want = peer.call()
        for layout, got in results.items() if peer.same_result else ():
            if peer in checks and isinstance(want, torch.Tensor):
                got = got[: len(want)]
            check_agreement(f"{workload.name} {layout} differs from {peer.name}", got, want, tolerance)
    return peers


def check_agreement(subject: str, got: Any, want: Any, tolerance: float) -> None:
    for ours, theirs in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if ours.shape != theirs.shape:
            raise SystemExit(f"{subject}: shape {tuple(ours.shape)} against {tuple(theirs.shape)}")
        error = float((ours - theirs).abs().max())
        allowed = tolerance * float(theirs.abs().max()) if theirs.is_floating_point() else 0
        if not error <= allowed:
            raise SystemExit(f"{subject} by {error:.3g}, where {allowed:.3g} is allowed")


def size_of(tensors: Any) -> int:
    return sum(tensor.nbytes for tensor in tree_leaves(tensors))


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
