from decimal import Decimal, localcontext
from functools import partial
from math import inf, log, nan

import pytest
import torch
import torchvision
from hypothesis import strategies as st

import visops

from ..contract.cases import assert_close, assert_same_bits_at_any_thread_count
from ..contract.test_onnx import session_of
from ..guards import far_apart
from ..tiers import full, slow
from .support import CHANNELS, assert_matches_reference, assert_values, for_drawn_inputs

LOGITS = [-80, -40, -17, -9.3, -2, -0.7, -1e-3, 0, 1e-3, 0.35, 1, 5.5, 15, 17, 40, 80]


def _losses_and_slopes(logits, target, **settings):
    logits = logits.detach().requires_grad_()
    losses = visops.sigmoid_focal_loss(logits, torch.tensor(target, device=logits.device), reduction="none", **settings)
    return losses.detach(), torch.autograd.grad(losses.sum(), logits)[0]


def _exact(logits, gamma):
    """The textbook formula at the target class, at a background one, and their central differences, to 120 digits."""

    def losses(logit):
        p = 1 / (1 + (-logit).exp())
        return -((1 - p) ** Decimal(gamma)) * p.ln() / 4, -(p ** Decimal(gamma)) * (1 - p).ln() * 3 / 4

    with localcontext() as context:
        context.prec, step = 120, Decimal("1e-30")
        values = [[float(loss) for loss in losses(Decimal(x))] for x in logits]
        ends = [zip(losses(Decimal(x) + step), losses(Decimal(x) - step), strict=True) for x in logits]
        slopes = [[float((after - before) / (2 * step)) for after, before in pair] for pair in ends]
    return torch.tensor(values, dtype=torch.float64).T, torch.tensor(slopes, dtype=torch.float64).T


@pytest.mark.parametrize("gamma", [2, 0, 0.5])
@pytest.mark.parametrize(("dtype", "relative"), [(torch.float32, 1e-5), (torch.float64, 1e-13)], ids=str)
def test_every_element_is_accurate_relative_to_its_own_size(dtype, relative, gamma, backend, device):
    logits = torch.tensor(LOGITS, dtype=dtype, device=device)
    results = _losses_and_slopes(logits.repeat(2)[:, None], [0] * len(LOGITS) + [1] * len(LOGITS), gamma=gamma)
    for got, want in zip(results, _exact(logits.tolist(), gamma), strict=True):
        torch.testing.assert_close(got.view(2, -1).cpu().double(), want, rtol=relative, atol=torch.finfo(dtype).tiny)


@slow
def test_onnx_is_as_accurate():
    logits, target = torch.tensor(LOGITS * 2)[:, None], torch.arange(2).repeat_interleave(len(LOGITS))
    model = visops.SigmoidFocalLoss(0.5, 0.25, reduction="none").eval()
    (got,) = session_of(torch.onnx.export(model, (logits, target), verbose=False))(logits, target)
    want, _ = _exact(logits[: len(LOGITS), 0].tolist(), 0.5)
    torch.testing.assert_close(got.view(2, -1).double(), want, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("gamma", [2, 0, 0.5])
def test_logits_that_are_not_finite(gamma, backend, device):
    logits = torch.tensor([[inf, -inf], [-inf, inf], [nan, 1e30], [1e30, nan]], device=device)
    losses, slopes = _losses_and_slopes(logits, [0, 0, 0, 0], gamma=gamma)
    torch.testing.assert_close(
        losses.cpu(), torch.tensor([[0, 0], [inf, inf], [nan, 0.75e30], [0, nan]]), equal_nan=True
    )
    assert_values(slopes, [[0, 0], [-0.25, 0.75], [nan, 0.75], [0, nan]])


@pytest.mark.parametrize(("reduction", "divisor"), [("sum", 1), ("mean", 3)])
def test_weights_scale_rows_and_the_background_weighs_1(reduction, divisor, backend, device):
    logits, weight = torch.zeros(3, 2, device=device), torch.tensor([100.0, 10], device=device)
    target = torch.tensor([1, 2, -7], device=device)
    loss = visops.sigmoid_focal_loss(logits, target, weight=weight, reduction=reduction)
    assert loss.shape == ()
    assert_values(loss, [log(2) / 4 * (10 * (0.25 + 0.75) + 4 * 0.75) / divisor])


@pytest.mark.parametrize("shape", [(0, 5), (4, 0)])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_no_elements(shape, reduction, backend, device):
    logits = torch.empty(shape, device=device, requires_grad=True)
    loss = visops.sigmoid_focal_loss(logits, torch.zeros(shape[0], device=device).long(), reduction=reduction)
    assert loss.shape == (shape if reduction == "none" else ()) and not loss.any()
    assert torch.autograd.grad(loss.sum(), logits)[0].shape == shape


def test_a_target_beyond_the_background(backend, device):
    call = partial(_losses_and_slopes, torch.zeros(3, 2, device=device), [2, 2**40, 0], weight=torch.ones(2).to(device))
    if device == "cpu":
        with pytest.raises(IndexError, match=f"sigmoid_focal_loss: a target must be at most 2.* {2**40} in row 1"):
            call()
    else:
        assert [result.isnan().all(1).tolist() for result in call()] == [[False, True, False]] * 2


@pytest.mark.parametrize("gamma", [2, 1.5])
def test_agrees_with_torchvision(gamma, backend, device):
    logits, target = torch.randn(61, 80, device=device).mul(3).requires_grad_(), torch.randint(81, (61,), device=device)
    ones = torch.nn.functional.one_hot(target, 81)[:, :80].float()
    got = visops.sigmoid_focal_loss(logits, target, gamma, 0.3, reduction="sum")
    want = torchvision.ops.sigmoid_focal_loss(logits, ones, 0.3, gamma, "sum")
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(loss, logits)[0] for loss in (got, want)))


@full
def test_matches_the_reference(kernels, device, guards):
    def test(draw, small):
        classes = draw(st.sampled_from([*CHANNELS, 2500]))
        rows = max(1, draw(st.sampled_from([2500, 30] if small else [20_000, 2500, 30])) // classes)
        dtype = draw(st.sampled_from([torch.float32, torch.float64]))
        inputs = {
            "input": torch.randn(rows, classes, dtype=dtype) * 8,
            "target": torch.randint(-1, classes + 1, (rows,)),
        }
        if draw(st.booleans()):
            inputs["input"] = inputs["input"].T.contiguous().T
        if draw(st.booleans()):
            inputs["weight"] = torch.rand(classes)
        gamma, reduction = draw(st.sampled_from([2, 0, 0.3, 5])), draw(st.sampled_from(["none", "sum", "mean"]))
        call = partial(visops.sigmoid_focal_loss, gamma=gamma, alpha=0.6, reduction=reduction)
        assert_matches_reference(call, inputs, ("input",), device, guards)

    for_drawn_inputs(kernels, test)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_long_sum_has_the_same_bits_at_any_thread_count(dtype):
    logits, target = torch.randn(9000, 80, dtype=dtype), torch.randint(81, (9000,))
    got = assert_same_bits_at_any_thread_count(lambda: visops.sigmoid_focal_loss(logits, target))
    want = visops.sigmoid_focal_loss(logits, target, reduction="none").double().sum() / 9000
    torch.testing.assert_close(got.double(), want, rtol=8 * torch.finfo(dtype).eps, atol=0)


def test_half_precision_is_summed_in_float32(backend, device):
    logits, target = torch.full((100, 20), 80, dtype=torch.float16, device=device), torch.full((100,), 20).to(device)
    assert visops.sigmoid_focal_loss(logits, target).item() == 1200
    assert visops.sigmoid_focal_loss(logits, target, reduction="sum").item() == inf
    with torch.autocast(device, torch.float16):
        assert visops.sigmoid_focal_loss(logits, target, reduction="sum").item() == 120_000


def test_offsets_past_32_bits(kernels, device):
    logits, target = torch.randn(3, 5, device=device), [0, 5, 4]
    torch.testing.assert_close(_losses_and_slopes(far_apart(logits, 0), target), _losses_and_slopes(logits, target))


def test_second_derivatives_with_weights():
    logits, weight = torch.randn(4, 3).double().requires_grad_(), torch.rand(3).double().requires_grad_()
    target = torch.tensor([0, 3, 2, 0])
    assert torch.autograd.gradgradcheck(lambda x, w: visops.sigmoid_focal_loss(x, target, weight=w), (logits, weight))


def test_the_module():
    module = visops.SigmoidFocalLoss(1.5, 0.4, torch.tensor([2.0, 3]), "sum")
    assert repr(module) == "SigmoidFocalLoss(gamma=1.5, alpha=0.4, reduction=sum)"
    assert_values(module(torch.zeros(1, 2), torch.tensor([1])), [3 * log(2) * 0.5**1.5])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"input": torch.zeros(3)}, ValueError, r"input must have shape \(N, C\), got \(3,\)"),
        ({"input": torch.zeros(3, 2).long()}, TypeError, "input must be float32.* got torch.int64"),
        ({"input": [[0.0]]}, TypeError, "input must be a tensor, got list"),
        ({"target": torch.zeros(3, 2).long()}, ValueError, r"target must have shape \(3\), got \(3, 2\)"),
        ({"target": torch.zeros(3)}, TypeError, "target must be int64, got torch.float32"),
        ({"weight": torch.ones(3)}, ValueError, r"weight must have shape \(2\), got \(3,\)"),
        ({"gamma": -1}, ValueError, "gamma must be finite and at least 0, got -1"),
        ({"reduction": "batchmean"}, ValueError, "reduction must be .* got 'batchmean'"),
        ({"reduction": None}, ValueError, "reduction must be .* got None"),
    ],
)
def test_errors(changes, error, message):
    with pytest.raises(error, match="sigmoid_focal_loss: " + message):
        visops.sigmoid_focal_loss(**{"input": torch.zeros(3, 2), "target": torch.zeros(3).long()} | changes)
