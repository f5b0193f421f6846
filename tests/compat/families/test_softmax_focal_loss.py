from math import nan

import pytest
import torch
from mmcv.ops.focal_loss import SoftmaxFocalLossFunction

from ...contract.cases import assert_close, recorded
from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(4), "output", "buff") | noise_like(torch.empty(4, 3), "grad_input")
    values |= {"input": torch.randn(4, 3).softmax(1), "target": torch.arange(4) - 1, "weight": torch.rand(3)}
    return values | {"gamma": 2, "alpha": 0.25}


_STRAY_TARGETS = {"target": torch.full((4,), 3)}, IndexError, "below 3, got 3 in row 0"
ENTRY_POINTS = [
    EntryPoint("softmax_focal_loss_forward", _arguments, "output", refusals=[_STRAY_TARGETS]),
    EntryPoint("softmax_focal_loss_backward", _arguments, "buff grad_input", refusals=[_STRAY_TARGETS]),
]


@pytest.mark.parametrize("name", recorded("softmax_focal_loss"))
def test_the_entry_points_give_the_recordings_under_mmcvs_own_function(name):
    case = recorded("softmax_focal_loss")[name]
    settings = [case[key] for key in ("target", "gamma", "alpha", "weight", "reduction") if key in case]
    loss = SoftmaxFocalLossFunction.apply(case["input"].requires_grad_(), *settings)
    assert_close(loss, case["output"])
    if "grad_input" in case:
        assert_close(torch.autograd.grad(loss, case["input"], torch.tensor(case["grad_output"]))[0], case["grad_input"])


def test_a_certain_row_and_an_ignored_one_have_no_gradient():
    logits = torch.tensor([[20.0, 0], [nan, 0]], requires_grad=True)
    SoftmaxFocalLossFunction.apply(logits, torch.tensor([0, -1]), 0.5).backward()
    assert logits.grad.abs().max() < 1e-9
