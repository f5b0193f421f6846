"""What Apple's GPUs, and others without Triton, ask of the references: no float64, few calls and few waits."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import visops
from visops._families import FAMILIES
from visops._runtime.dispatch.operator import OPERATORS

from ..tiers import quick_on
from .programs import CASES, every, operator_calls, registered_operators


class Watcher(TorchDispatchMode):
    """Notes PyTorch's calls, views included, and the dtypes that they return."""

    def __init__(self):
        super().__init__()
        self.calls, self.dtypes = [], set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.calls.append(func._opname)
        self.dtypes |= {leaf.dtype for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)}
        return result


@pytest.fixture(autouse=True)
def _as_off_the_cpu(monkeypatch):
    """Only CPU tensors have their images checked."""
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with visops.backend("reference"):
        yield


@pytest.mark.parametrize("name", registered_operators())
def test_a_reference_makes_no_float64_from_float32(name):
    arguments = tree_map_only(torch.Tensor, torch.Tensor.detach, operator_calls(False)[name])
    with Watcher() as watcher:
        OPERATORS[name].run_plain(*arguments)
    assert watcher.calls and torch.float64 not in watcher.dtypes


@every(CASES)
def test_nor_does_the_code_around_it(case):
    inputs = case.inputs()
    with Watcher() as watcher:
        case.run(inputs)
    assert torch.float64 not in watcher.dtypes and (watcher.calls or not FAMILIES[case.family].is_plain)


@quick_on("sampling_ratio", [2, 0])
def test_a_box_head_takes_few_calls_and_waits(sampling_ratio, monkeypatch):
    corners = torch.rand(1000, 2) * torch.tensor([308, 172])
    rois = torch.cat([torch.zeros(1000, 1), corners, corners + 4 * 7 ** torch.rand(1000, 2)], dim=1)
    features, copies = torch.zeros(1, 256, 200, 336), []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: copies.append(tensor) or tensor)
    with Watcher() as watcher:
        OPERATORS["roi_align"].run_plain(features, rois, (7, 7), 1.0, sampling_ratio, True)
    waits = [name for name in watcher.calls if name in ("_local_scalar_dense", "nonzero", "lift_fresh")]
    assert len(watcher.calls) < 300 and len(waits) + len(copies) < 3
