"""Which back end runs, and what importing costs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import visops
from visops._runtime.dispatch import backends

from ..processes import script
from ..tiers import slow


@pytest.fixture(autouse=True)
def _no_choice_yet(monkeypatch):
    monkeypatch.delenv("VISOPS_BACKEND", raising=False)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    backends._resolve.cache_clear()
    yield
    backends._resolve.cache_clear()


def _shift():
    return visops.tin_shift(torch.ones(1, 2, 1, 1, requires_grad=True), torch.tensor([[1]]))


def test_importing_and_the_reference_load_no_compiler(tmp_path):
    source = """
        import sys, torch
        before = set(sys.modules)
        import visops

        features = torch.ones(1, 1, 4, 4, requires_grad=True)
        with visops.backend("reference"):
            visops.roi_align(features, torch.tensor([[0.0, 0, 0, 4, 4]]), 2).sum().backward()
        heavy = ("numba", "llvmlite", "triton", "onnx", "torch.onnx", "torch._dynamo", "torchvision")
        print([name for name in set(sys.modules) - before if name.startswith(heavy)])
    """
    assert script(source, VISOPS_CACHE_DIR=tmp_path).strip() == "[]"
    assert not list(tmp_path.iterdir())


def test_the_device_decides_by_default():
    assert (backends.select("cpu"), backends.select("mps")) == ("numba", "reference")


def test_a_block_overrides_the_environment_and_ends(monkeypatch):
    monkeypatch.setenv("VISOPS_BACKEND", "reference")
    with pytest.raises(KeyError), visops.backend("numba"):
        assert backends.select("cpu") == "numba"
        raise KeyError
    assert backends.select("cpu") == "reference"


def test_a_block_does_not_reach_other_threads():
    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()
        with visops.backend("reference"):
            assert thread.submit(backends.select, "cpu").result() == "numba"


def test_a_backward_pass_follows_its_forward_call(monkeypatch):
    with visops.backend("reference"):
        output = _shift()
    monkeypatch.setenv("VISOPS_BACKEND", "triton")
    output.sum().backward()
    with pytest.raises(RuntimeError, match="the triton back end was asked for, but it does not run on cpu tensors"):
        _shift()


def test_unknown_names(monkeypatch):
    rule = "must be one of reference, numba, triton, got 'cuda'"
    with pytest.raises(ValueError, match=rule), visops.backend("cuda"):
        pass
    monkeypatch.setenv("VISOPS_BACKEND", "cuda")
    with pytest.raises(ValueError, match=f"VISOPS_BACKEND {rule}"):
        _shift()


@slow
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("sys.modules['numba'] = None", "numba cannot be imported"),
        ("import ctypes; ctypes.CDLL = lambda *args, **options: open('/no/such/library')", "numba cannot be"),
        ("os.environ['NUMBA_DISABLE_JIT'] = '1'", "NUMBA_DISABLE_JIT is set"),
    ],
    ids=["absent", "broken", "disabled"],
)
def test_without_numba_the_reference_runs_with_one_warning(damage, cause, tmp_path):
    source = f"""
        import os, sys, warnings
        import torch, visops
        {damage}

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(2):
                print(visops.tin_shift(torch.ones(1, 2, 1, 1), torch.tensor([[1]])).flatten().tolist())
        print(*(warning.message for warning in caught), sep="\\n")
    """
    *results, warning = script(source, VISOPS_CACHE_DIR=tmp_path).splitlines()
    assert results == ["[0.0, 1.0]"] * 2
    assert f"slow reference back end on cpu, because {cause}" in warning


@slow
def test_a_python_without_the_huge_page_constant():
    source = """
        import mmap
        vars(mmap).pop("MADV_HUGEPAGE", None)
        import torch, visops
        print(visops.tin_shift(torch.ones(1, 2, 1024, 1024), torch.tensor([[1]])).sum().item())
    """
    assert float(script(source)) == 2**20
