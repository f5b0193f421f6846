"""Calls with the same shapes share a plan, which from the third on goes straight to the kernel."""

import gc
import weakref

import pytest
import torch
from torch.utils._pytree import tree_map

import visops
from visops._engines.roi.cpu import backward

from ..discovery import collect, with_kernels
from .cases import assert_all_close, assert_close, random_rois
from .programs import each

CALLS = 4


@pytest.fixture(autouse=True)
def _on_numba(guards):
    with visops.backend("numba"):
        yield


def _by_reference(function, *args):
    with visops.backend("reference"):
        return function(*args)


@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "channels_last"])
@each(with_kernels(collect("CASES")))
def test_each_call_reads_its_own_tensors(case, channels_last):
    # All stay alive, so that none takes an earlier one's address.
    rounds = [case.inputs(channels_last=channels_last) for _ in range(CALLS)]
    for inputs in rounds[:-1]:
        case.run(inputs)
        tree_map(torch.Tensor.zero_, inputs)
    assert_all_close(case.run(rounds[-1]), _by_reference(case.run, rounds[-1]))


@pytest.mark.parametrize("pool", [visops.roi_align, visops.roi_pool, visops.prroi_pool])
def test_boxes_that_need_converting_are_converted_each_time(pool):
    features = torch.randn(1, 3, 11, 19)
    for _ in range(CALLS):
        rois = random_rois(5, 1, 11, 19).half()
        assert_close(pool(features, rois, 3), _by_reference(pool, features, rois, 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_each_call_gets_its_own_box_gradient(dtype):
    def gradient(features, rois):
        return torch.autograd.grad(visops.prroi_pool(features, rois, 3).square().sum(), rois)[0]

    for _ in range(CALLS):
        inputs = torch.randn(1, 3, 11, 19, dtype=dtype), random_rois(5, 1, 11, 19).float().requires_grad_()
        assert_close(gradient(*inputs), _by_reference(gradient, *inputs))


def test_arguments_that_shared_memory_need_not_go_on_sharing_it():
    for number in range(CALLS):
        boxes = random_rois(37, 1, 20, 20)[:, 1:].float().contiguous()
        scores = boxes[:, 0] if number < CALLS - 1 else torch.rand(37, 4)[:, 0]
        assert visops.nms(boxes, scores, 0.2)[1].equal(_by_reference(visops.nms, boxes, scores, 0.2)[1])


def test_a_bad_value_raises_in_a_repeated_call():
    features, rois = torch.randn(2, 3, 11, 19), random_rois(5, 2, 11, 19).float()
    for _ in range(CALLS):
        want = visops.roi_align(features, rois, 3)
    stray = rois.clone()
    stray[3, 0] = 2
    with pytest.raises(IndexError, match="row 3 of rois"):
        visops.roi_align(features, stray, 3)
    assert visops.roi_align(features, rois, 3).equal(want)


def test_a_plan_keeps_its_tables_and_no_tensor():
    def gradient():
        features = torch.zeros(1, 3, 11, 19, requires_grad=True)
        result = torch.autograd.grad(visops.roi_align(features, rois, 3).sum(), features)[0]
        return result.clone(), [weakref.ref(features), weakref.ref(result)]

    rois = random_rois(5, 1, 11, 19).float()
    want, _ = gradient()
    for _ in range(CALLS):
        got, references = gradient()
        backward._divide.cache_clear()
        gc.collect()
        assert got.equal(want)
        assert [reference() for reference in references] == [None, None]
