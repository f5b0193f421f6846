"""A GPU machine that cannot build kernels gets the reference, and is told why."""

import sys
import sysconfig
import warnings

import pytest

import visops
from visops._runtime.dispatch import backends

from ..processes import script
from ..tiers import slow

pytest.importorskip("triton")


@pytest.fixture(params=["triton cannot be imported", "a C compiler", "Python.h"])
def reason(request, monkeypatch, tmp_path):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.delenv("VISOPS_BACKEND", raising=False)
    monkeypatch.setenv("CC", str(tmp_path / "cc") if request.param == "a C compiler" else sys.executable)
    if request.param == "triton cannot be imported":
        monkeypatch.setitem(sys.modules, "triton", None)
    if request.param == "Python.h":
        monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    backends._resolve.cache_clear()
    yield request.param
    backends._resolve.cache_clear()


def test_the_reference_takes_over_with_one_warning(reason):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [backends.select("cuda") for _ in range(3)] == ["reference"] * 3
    assert [reason in str(warning.message) for warning in caught] == [True]


def test_asking_for_triton_raises(reason):
    with visops.backend("triton"), pytest.raises(RuntimeError, match=reason):
        backends.select("cuda")


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_reference_pools_a_box_head_within_a_gigabyte():
    source = """
        import re, torch, visops

        def peak_kilobytes():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        torch.manual_seed(0)
        features = torch.randn(1, 256, 200, 336, requires_grad=True)
        corners = torch.rand(1000, 2) * torch.tensor([308, 172])
        rois = torch.cat([torch.zeros(1000, 1), corners, corners + 4 * 7 ** torch.rand(1000, 1)], dim=1)
        before = peak_kilobytes()
        with visops.backend("reference"):
            visops.roi_align(features, rois, 7, sampling_ratio=2).sum().backward()
        print(peak_kilobytes() - before)
    """
    assert int(script(source)) * 1024 < 1e9
