"""A GPU on which Triton is missing or fails gets a path that works, and is told why."""

import importlib
import sys
import threading
import warnings

import pytest
import torch

import visops
from visops._runtime.dispatch import backends
from visops._runtime.dispatch.operator import OPERATORS

from ..contract.cases import assert_all_close
from ..contract.programs import CASES, each, operator_calls
from ..discovery import forget_plans, with_kernels
from ..processes import script
from ..tiers import slow

launching = pytest.importorskip("visops._runtime.gpu.launching", exc_type=ImportError)


@pytest.fixture(autouse=True)
def _no_choice_yet(monkeypatch):
    monkeypatch.delenv("VISOPS_BACKEND", raising=False)
    monkeypatch.setattr(backends, "_reasons_given", set())
    backends._resolve.cache_clear()
    yield
    backends._resolve.cache_clear()


@pytest.fixture
def broken_triton(monkeypatch):
    """CPU tensors go to Triton by default, where every launch prints and fails. It gives the kernels tried."""

    def start(kernel, *rest):
        tried.append(kernel.__name__)
        with launching.Reported():
            print("thousands of lines")
            raise RuntimeError("Failed to find C compiler.")

    tried = []
    monkeypatch.setattr(launching, "_start", start)
    monkeypatch.setattr(launching, "_target", lambda device: launching.GPUTarget("cuda", 86, 32))
    monkeypatch.setattr(backends, "select", lambda device_type: backends.requested() or "triton")
    for op in OPERATORS.values():
        monkeypatch.setattr(op.implementations, "_fillers", {})
    forget_plans()
    return tried


def test_without_triton_the_reference_takes_over_with_one_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [backends.select("cuda") for _ in range(3)] == ["reference"] * 3
    assert ["triton cannot be imported" in str(warning.message) for warning in caught] == [True]
    with visops.backend("triton"), pytest.raises(RuntimeError, match="triton cannot be imported"):
        backends.select("cuda")


@each([case for case in with_kernels(CASES, "triton") if not case.name.startswith(("soft_nms", "nms_match"))])
def test_a_kernel_that_fails_is_tried_once_and_warns_once(case, broken_triton, capsys):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        case.run(case.inputs())
        tried = broken_triton.copy()
        results = [case.run(case.inputs()) for _ in range(3)]
    (warning,) = caught
    assert str(warning.message).endswith("fail with RuntimeError: Failed to find C compiler.")
    assert tried == broken_triton and capsys.readouterr().out == ""
    with visops.backend("reference"):
        assert_all_close(results[-1], case.run(case.inputs()))


def test_asking_for_triton_raises_its_failure(broken_triton):
    with visops.backend("triton"), pytest.raises(RuntimeError, match=r"tin_shift failed with .* C compiler"):
        visops.tin_shift(torch.ones(1, 2, 1, 1), torch.tensor([[1]]))


def test_only_a_failing_threads_output_is_dropped(capsys):
    with launching.Reported():
        print("kept")
    with pytest.raises(backends.KernelFailure), launching.Reported():
        print("dropped")
        other = threading.Thread(target=print, args=["another thread's"])
        other.start()
        other.join()
        raise ValueError
    assert capsys.readouterr().out == "kept\nanother thread's\n"


@pytest.mark.parametrize("name", ["nms", "nms_detections", "soft_nms", "nms_match"])
def test_without_triton_suppression_takes_the_cpu_kernel(name, monkeypatch):
    """CPU tensors stand in for those of an Apple GPU."""
    op, arguments, calls = OPERATORS[name], operator_calls(False)[name], []
    with visops.backend("reference"), torch.no_grad():
        want = op(*arguments)
    want = want if isinstance(want, tuple) else (want,)
    module = importlib.import_module("visops._ops.nms.cpu")
    kernel, got = getattr(module, name), tuple(map(torch.empty_like, want))
    monkeypatch.setattr(module, name, lambda call: calls.append(kernel(call)))
    monkeypatch.setattr(op.implementations, "_fillers", {})
    op.implementations.on(torch.device("mps"))(*got, *arguments)
    assert len(calls) == 1
    torch.testing.assert_close(got, want)


@slow
def test_on_pascal_the_assembler_refuses_atomics_and_the_gradient_is_right():
    source = """
        import warnings, torch, visops
        from benchmarks import stand_in

        features, rois = torch.ones(1, 8, 4, 4, requires_grad=True), torch.tensor([[0.0, 0, 0, 4, 4]])
        with stand_in.in_place_of_the_cpu("sm_61"), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(3):
                visops.roi_align(features, rois, 2).sum().backward()
        print(features.grad.sum().item(), *(warning.message for warning in caught), sep="\\n")
    """
    total, warning = script(source).splitlines()
    assert float(total) == 3 * 8 * 4
    assert warning.startswith("visops: roi_align_backward runs without Triton") and "sm_70" in warning


@slow
def test_with_no_driver_or_compiler_the_result_is_right(tmp_path):
    source = """
        import warnings, torch, visops
        from visops._runtime.dispatch import backends

        backends.select = lambda device_type: "triton"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(visops.tin_shift(torch.ones(1, 2, 1, 1), torch.tensor([[1]])).flatten().tolist())
            print(visops.roi_align(torch.ones(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 4, 4]]), 1).item())
        print(*(warning.message for warning in caught), sep="\\n")
    """
    shifted, pooled, warning = script(source, CC=tmp_path / "cc", TRITON_CACHE_DIR=tmp_path).splitlines()
    assert (shifted, pooled) == ("[0.0, 1.0]", "1.0") and "tin_shift runs without Triton" in warning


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
