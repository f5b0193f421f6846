from functools import partial
from math import inf, nan

import pytest
import torch
from torch.nn.functional import cross_entropy

import visops

from ..contract.cases import assert_all_close
from .support import assert_values, gradients


def _run(logits, target, grad=1.0, **settings):
    call = partial(visops.softmax_focal_loss, target=torch.tensor(target), **{"gamma": 0, "alpha": 1} | settings)
    return gradients(call, {"input": torch.tensor(logits)}, ["input"], restride=lambda _: torch.tensor(grad)).values()


def test_without_a_discount_it_is_cross_entropy():
    inputs, settings = (
        {"input": torch.randn(9, 5)},
        {"target": torch.arange(9) % 6 - 1, "weight": torch.rand(5), "reduction": "none"},
    )
    ours, theirs = partial(visops.softmax_focal_loss, gamma=0, alpha=1), partial(cross_entropy, ignore_index=-1)
    assert_all_close(*(gradients(partial(loss, **settings), inputs, ["input"]) for loss in (ours, theirs)))


def test_a_certain_row_has_no_nan_with_a_small_gamma():
    assert all(result.abs().max() < 1e-9 for result in _run([[20.0, 0]], [0], gamma=0.5))


def test_the_incoming_gradient_scales_rows():
    _, grad = _run([[0.0, 0], [0, 0]], [0, 0], [1.0, 0], reduction="none")
    assert_values(grad, [-0.5, 0.5, 0, 0])


def test_an_ignored_row_may_hold_anything_and_counts_in_the_mean():
    loss, grad = _run([[nan, -inf], [0, 200.0]], [-5, 0], weight=torch.tensor([1, inf]))
    assert_values(loss, [100])
    assert_values(grad, [0, 0, -0.5, 0.5])


def test_the_loss_does_not_saturate():
    assert_values(next(iter(_run([[0, 200.0]], [0], gamma=2))), [200])


def test_no_rows_give_zero():
    assert visops.softmax_focal_loss(torch.ones(0, 3), torch.ones(0).long()).item() == 0


def test_a_half_precision_mean_does_not_overflow():
    loss = visops.softmax_focal_loss(torch.tensor([[0, 100.0]]).half().expand(1000, 2), torch.zeros(1000).long(), 0, 1)
    assert loss.dtype == torch.float16 and loss.item() == 100


def test_a_graph_gives_nan_for_a_class_that_does_not_exist():
    loss = visops.SoftmaxFocalLoss(2, 1, reduction="none")
    graph = torch.export.export(loss, (torch.ones(2, 2), torch.tensor([0, 1]))).module()
    assert graph(torch.ones(2, 2), torch.tensor([2, 1])).isnan().tolist() == [True, False]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"target": torch.tensor([1, 2])}, IndexError, "a target must be below 2, got 2 in row 1"),
        ({"target": torch.tensor([1, 0]).int()}, TypeError, "target must be torch.int64"),
        ({"target": torch.tensor([1])}, ValueError, r"target must have shape \(2\)"),
        ({"weight": torch.ones(3)}, ValueError, r"weight must have shape \(2\)"),
        ({"gamma": -1}, ValueError, "gamma must be in"),
        ({"reduction": "max"}, ValueError, "reduction must be"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=f"softmax_focal_loss: {message}"):
        visops.softmax_focal_loss(**{"input": torch.ones(2, 2), "target": torch.tensor([0, 1])} | change)
