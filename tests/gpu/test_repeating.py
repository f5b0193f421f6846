"""From the third call of the same shapes on, a plan repeats the launches and skips the function that made them."""

import gc
import weakref

import pytest
import torch
from torch.utils._pytree import tree_map

import visops

from ..contract.cases import assert_all_close, assert_close, deterministic_algorithms, random_rois
from ..contract.programs import CASES, each
from ..discovery import with_kernels
from ..tiers import quick_on

launching = pytest.importorskip("visops._runtime.gpu.launching", exc_type=ImportError)
pytestmark = pytest.mark.parametrize("kernels", ["triton"], indirect=True)


@pytest.fixture
def started(monkeypatch):
    """The kernels that a function launched. A repeated launch is not among them."""
    names, start = [], launching._start
    monkeypatch.setattr(
        launching, "_start", lambda kernel, *rest: names.append(kernel.__name__) or start(kernel, *rest)
    )
    return names


def _by_reference(function, *args):
    with visops.backend("reference"):
        return function(*args)


@quick_on("setting", [(torch.float32, False), (torch.float16, True), (torch.float64, False)])
@each(with_kernels(CASES, "triton"))
def test_a_repeated_call_gives_what_the_function_does(case, setting, kernels, device, started):
    # All stay alive, so that none takes an earlier one's address.
    *earlier, last = [case.inputs(setting[0], device, setting[1]) for _ in range(3)]
    for inputs in earlier:
        want = tree_map(torch.clone, case.run(inputs))
        tree_map(torch.Tensor.zero_, inputs)
    started.clear()
    assert_all_close(case.run(last), want)
    assert not started


def _pooled_thrice(device, features=None):
    features = torch.randn(1, 8, 5, 6, device=device, requires_grad=True) if features is None else features
    rois = random_rois(3, 1, 5, 6).float().to(device)
    for _ in range(3):
        output = visops.roi_align(features, rois, 2)
    return features, rois, output


def test_another_alignment_goes_back_to_the_function(kernels, device, started):
    _, rois, _ = _pooled_thrice(device)
    shifted = torch.randn(241, device=device)[1:].view(1, 8, 5, 6)
    started.clear()
    assert_close(visops.roi_align(shifted, rois, 2), _by_reference(visops.roi_align, shifted, rois, 2))
    assert started == ["_transpose", "_pool"]


def test_deterministic_algorithms_are_not_given_the_atomics(kernels, device, started):
    features, _, output = _pooled_thrice(device)

    def kernels_of_a_gradient():
        started.clear()
        torch.autograd.grad(output, features, torch.ones_like(output), retain_graph=True)
        return started

    assert ["_spread" in kernels_of_a_gradient() for _ in range(3)] == [True, True, False]
    with deterministic_algorithms():
        assert all("_add_in_order" in kernels_of_a_gradient() for _ in range(3))


@pytest.mark.skipif(torch.version.hip is not None, reason="there is no TF32")
def test_another_precision_goes_back_to_the_function(kernels, device):
    features, one = torch.full((1, 1, 1, 1), 1 + 2**-12, device=device), torch.ones(1, 1, 1, 1, device=device)
    torch.set_float32_matmul_precision("high")
    try:
        for _ in range(3):
            visops.masked_conv2d(features, one[0], one)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert visops.masked_conv2d(features, one[0], one).equal(features)


def test_arguments_that_were_one_tensor_need_not_stay_so(kernels, device):
    level, rois = torch.randn(1, 2, 5, 6, device=device), random_rois(6, 1, 5, 6).float().to(device)

    def pool(levels):
        return visops.multilevel_roi_align(levels, rois, 2, [1, 1], finest_scale=1)

    for _ in range(3):
        pool([level, level])
    assert_close(pool([level, -level]), _by_reference(pool, [level, -level]))


def test_a_plan_keeps_no_tensor(kernels, device):
    references = list(map(weakref.ref, _pooled_thrice(device)))
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
