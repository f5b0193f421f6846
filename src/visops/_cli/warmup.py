"""``visops warmup``. It runs the examples of each family that has CPU kernels, in a process for each core."""

import itertools
import multiprocessing
import signal
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

import torch

from .._families import FAMILIES
from .._runtime.dispatch import backends
from . import cache, examples, progress

# A kernel's vector width follows the channel count. These reach every width on every processor.
_CHANNELS = (256, 1, 4, 8, 16)


def run(families: Sequence[str], dtypes: Sequence[str]) -> None:
    families = [family for family in examples.chosen("warmup", families) if FAMILIES[family].has("numba")]
    if reason := backends.obstacle("numba", "cpu") or cache.obstacle():
        raise SystemExit(f"visops warmup: {reason}")
    from .._runtime.cpu import clearing  # It needs Numba.

    # Steps that run side by side should share no kernel, or each would compile it.
    start, steps = time.perf_counter(), list(itertools.product(_CHANNELS, dtypes, families))
    progress.show(0, "starting")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), context, _end_quietly_on_interrupt) as pool:
        try:
            for done, step in enumerate(as_completed([pool.submit(_compile, *step) for step in steps]), 1):
                progress.show(done / len(steps), step.result())
        except BrokenExecutor:
            raise SystemExit(
                "visops warmup: a process was ended, perhaps for want of memory; OMP_NUM_THREADS sets their number"
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)
    # The small maps do not reach these kernels.
    clearing.fault_in(clearing.clear(torch.empty(clearing.LEAST_BYTES, dtype=torch.uint8)))
    progress.clear()
    print(f"Ready after {time.perf_counter() - start:.0f} s: {cache.summary()}")


def _end_quietly_on_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _compile(channels: int, dtype: str, family: str) -> str:
    with backends.backend("numba"):
        for call in examples.calls(family, dtype, (2, channels, 8, 8)):
            examples.run(call, torch.device("cpu"))
    return f"{family} {dtype}"
