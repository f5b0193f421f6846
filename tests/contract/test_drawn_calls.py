"""A short run of the fuzzer, and every CPU kernel beside unreadable pages."""

import itertools
import sys

import pytest
import torch
from torch.utils._pytree import tree_map

import visops
from visops._runtime import memory

from ..guards import Fences
from .cases import assert_all_close, deterministic_algorithms
from .drawing import CHANNELS, Draw
from .fuzz import GENERATORS, trial
from .programs import CASES, family_of


def test_every_family_has_a_generator():
    assert {family_of(case) for case in CASES} <= GENERATORS.keys()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", GENERATORS)
def test_a_drawn_call_agrees_with_the_reference(name, seed, kernels, device):
    trial(name, seed, kernels, device)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs mprotect")
@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize("name", GENERATORS)
def test_no_cpu_kernel_reads_beyond_a_tensor(name, channels, monkeypatch):
    """A stray read kills the process, even if its value is dropped."""
    case = GENERATORS[name](Draw(channels, wild=False, channels=channels))
    for dtype, channels_last in itertools.product([torch.float32, torch.bfloat16], [False, True]):
        inputs, results = case.inputs(dtype, channels_last=channels_last), []
        for fences in (Fences(at_end=True), Fences(at_end=False)):
            monkeypatch.setattr(memory, "allocate", fences.allocate)
            # Or an operator may hand its work to one of PyTorch's kernels.
            with visops.backend("numba"), deterministic_algorithms():
                results.append(case.run(tree_map(fences.around, inputs), fences.around))
        assert_all_close(*results, tolerance=0)
