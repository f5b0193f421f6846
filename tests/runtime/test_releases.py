"""Other releases of PyTorch, made from this one by hiding names while visops is imported."""

import re
from pathlib import Path

import pytest
import torch

import visops
from visops._runtime import torch_internals
from visops._runtime.dispatch import backends

from ..processes import script
from ..tiers import full, slow

PRIVATE_NAMES = re.findall(r'_find\("([\w.]+)"', Path(torch_internals.__file__).read_text("utf-8"))
# The stand-in for either one is the other.
_ONE_IS_NEEDED = "_C._AutoDispatchBelowAutograd", "_C._after_autograd_keyset"
_WITHOUT_NAMES = """
    import functools, sys, torch, pytest

    hidden = []
    for path in {names}:
        *parents, name = path.split(".")
        owner = functools.reduce(getattr, parents, torch)
        if hasattr(owner, name):
            hidden.append((owner, name, getattr(owner, name)))
            delattr(owner, name)
    import visops
    for entry in hidden:
        setattr(*entry)

    from visops._cli import main
    main(["info"])
    tests = [f"tests/contract/test_{{name}}.py" for name in ("values", "autocast", "derivatives")]
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *tests, "-k", "not triton and ({families})"]))
"""
_WITHOUT_FUNCTIONS = """
    import ctypes, torch

    find = ctypes.CDLL.__getitem__
    ctypes.CDLL.__getitem__ = lambda library, name: find(library, "absent" if name in {hidden} else name)
    from visops._cli import main
    from visops._runtime.cpu import threads

    torch.set_num_threads(3)
    main(["info"])
    main(["check", "tin_shift", "--device", "cpu"])
    if threads.pool:
        calls = []
        entry = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(lambda thread, _, data: calls.append((thread, data)))
        for count in (2, 3):
            threads.pool(count, ctypes.cast(entry, ctypes.c_void_p).value, count << 40)
        assert sorted(calls) == sorted((thread, count << 40) for count in (2, 3) for thread in range(count)), calls
"""


@slow
@pytest.mark.parametrize("kept", _ONE_IS_NEEDED)
def test_without_private_names_calls_only_take_longer(kept):
    names = [name for name in [*PRIVATE_NAMES, "_C._any_requires_grad"] if name != kept]
    printed = script(_WITHOUT_NAMES.format(names=names, families="multilevel_roi_align or nms or border_align"))
    assert re.search(r"lacks +torch\._C\._dispatch_keys.* so calls take longer", printed) and " passed" in printed


@full
@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_without_one_private_name(name):
    assert f"torch.{name}" in script(_WITHOUT_NAMES.format(names=[name], families="multilevel_roi_align"))


@slow
@pytest.mark.parametrize(
    ("hidden", "row"),
    [
        (["torch_parallel_for"], "3, which kernels reach through (GOMP_parallel|__kmpc_fork_call)"),
        (["torch_parallel_for", "GOMP_parallel", "__kmpc_fork_call"], "3, but kernels run on one"),
    ],
    ids=["openmp", "none"],
)
def test_without_the_stable_thread_pool(hidden, row):
    assert re.search(f"threads +{row}", script(_WITHOUT_FUNCTIONS.format(hidden=hidden)))


@pytest.mark.parametrize(
    ("version", "later"), [("2.5.1+cu124", False), ("2.9.0", False), ("2.10.0a0+git1234", True), ("3.0.0.dev1", True)]
)
def test_triton_asks_for_a_later_release(version, later, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    assert torch_internals.is_at_least("2.10") == later
    if not later:
        assert backends.obstacle("triton", "cuda") == f"the Triton kernels need PyTorch 2.10 or later, got {version}"


def test_onnx_asks_for_a_later_release(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.8.0")
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    with torch.autocast("cpu"), pytest.raises(RuntimeError, match=r"roi_align: ONNX export needs PyTorch 2\.10"):
        visops.roi_align(torch.zeros(1, 1, 2, 2), torch.zeros(1, 5), 1)
