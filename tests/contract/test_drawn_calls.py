"""A short run of the fuzzer, and every CPU kernel beside unreadable pages."""

import sys

import pytest
import torch
from torch.utils._pytree import tree_map

import visops
from visops._families import FAMILIES
from visops._runtime import memory

from ..guards import Fences
from ..tiers import quick_on
from .cases import assert_all_close, deterministic_algorithms
from .drawing import CHANNELS, Draw
from .fuzz import FAMILY_OF, GENERATORS, trial


def _trials():
    """A family without kernels is tried on its reference, where only the strides and the guards differ."""
    for name, generator in GENERATORS.items():
        for backend in [name for name in ("numba", "triton") if FAMILIES[FAMILY_OF[generator]].has(name)] or [
            "reference"
        ]:
            yield pytest.param(name, backend, id=f"{backend}-{name}")


@quick_on("seed", range(8))
@pytest.mark.parametrize(("name", "backend"), list(_trials()), indirect=["backend"])
def test_a_drawn_call_agrees_with_the_reference(name, seed, backend, device):
    trial(name, seed, backend, device)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs mprotect")
@quick_on("dtype", [torch.float32, torch.bfloat16])
@quick_on("channels", CHANNELS, 1, 3, 17, 33)
@pytest.mark.parametrize("name", [name for name in GENERATORS if FAMILIES[FAMILY_OF[GENERATORS[name]]].has("numba")])
def test_no_cpu_kernel_reads_beyond_a_tensor(name, channels, dtype, monkeypatch):
    """A stray read kills the process, even if its value is dropped."""
    case = GENERATORS[name](Draw(channels, wild=False, channels=channels))
    for channels_last in (False, True):
        inputs, results = case.inputs(dtype, channels_last=channels_last), []
        for fences in (Fences(at_end=True), Fences(at_end=False)):
            monkeypatch.setattr(memory, "allocate", fences.allocate)
            # Or an operator may hand its work to one of PyTorch's kernels.
            with visops.backend("numba"), deterministic_algorithms():
                results.append(case.run(tree_map(fences.around, inputs), fences.around))
        assert_all_close(*results, tolerance=0)
