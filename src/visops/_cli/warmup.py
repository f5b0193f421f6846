"""``visops warmup``. It runs the examples of each family that has CPU kernels."""

import itertools
import sys
import time
from collections.abc import Sequence

import torch

from .._families import FAMILIES
from .._runtime.checks import FLOAT_DTYPES
from .._runtime.dispatch import backends
from . import cache

DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in FLOAT_DTYPES}
# A kernel's vector width follows the channel count. These reach every width on every processor.
_CHANNELS = (1, 4, 8, 16, 256)
_LAYOUTS = (torch.contiguous_format, torch.channels_last)
_BAR_WIDTH = 30


def run(families: Sequence[str], dtypes: Sequence[str]) -> None:
    for family in families:
        if family not in FAMILIES:
            raise SystemExit(f"visops warmup: a family must be one of {', '.join(FAMILIES)}, got {family!r}")
    if reason := backends.obstacle("numba", "cpu") or cache.obstacle():
        raise SystemExit(f"visops warmup: {reason}")
    from .._runtime.cpu import clearing  # It needs Numba.

    families = [family for family in families if FAMILIES[family].has("numba")]
    start, steps = time.perf_counter(), list(itertools.product(dtypes, families, _CHANNELS, _LAYOUTS))
    with backends.backend("numba"):
        for done, (dtype, family, channels, layout) in enumerate(steps):
            # A log gets one line per family.
            if sys.stderr.isatty() or (channels, layout) == (_CHANNELS[0], _LAYOUTS[0]):
                _show(done / len(steps), f"{family} {dtype}")
            features = torch.rand(2, channels, 8, 8, dtype=DTYPES[dtype]).contiguous(memory_format=layout)
            for output in FAMILIES[family].api.examples(features.requires_grad_()):
                if output.requires_grad:
                    output.backward(torch.ones_like(output))
    # The small maps do not reach these kernels.
    clearing.fault_in(clearing.clear(torch.empty(clearing.LEAST_BYTES, dtype=torch.uint8)))
    _show(1, "done")
    print(f"Ready after {time.perf_counter() - start:.0f} s: {cache.summary()}")


def _show(share: float, label: str) -> None:
    line = f"[{'#' * round(share * _BAR_WIDTH):-<{_BAR_WIDTH}}] {share:4.0%} {label:<32}"
    print(line, end="\r" if sys.stderr.isatty() and share < 1 else "\n", file=sys.stderr, flush=True)
