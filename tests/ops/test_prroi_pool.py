from functools import partial

import pytest
import torch
from hypothesis import strategies as st

import visops

from ..contract.cases import assert_all_close, assert_close, random_rois
from ..tiers import full
from . import support
from .support import assert_values, boxes, ramp

BOTH = ("features", "rois")


def _integral(features, rois, bins):
    """The definition, from the tent function's antiderivative."""

    def weights(low, high, length):
        size = ((high - low) / bins)[:, None, None]
        edges = low[:, None, None] + torch.arange(bins + 1).to(low)[:, None] * size
        u = (edges - torch.arange(length).to(low)).clamp(-1, 1)
        return torch.where(u < 0, (1 + u) ** 2 / 2, 1 - (1 - u) ** 2 / 2).diff(dim=1) / size

    rows = weights(rois[:, 2], rois[:, 4], features.shape[2])
    columns = weights(rois[:, 1], rois[:, 3], features.shape[3])
    return rows[:, None] @ features[rois[:, 0].long()] @ columns[:, None].mT


def test_a_worked_answer(backend, device):
    assert_values(visops.prroi_pool(ramp(device), boxes([0, 0, 0, 3, 3], device=device), 2), [3.75, 5.25, 9.75, 11.25])


def test_boxes_that_are_a_slice_get_their_gradient(backend, device):
    wide = boxes([9, 0, 0.5, 0.5, 2.5, 2.5, 9], [9, 0, 0.5, 0.5, 2.5, 2.5, 9], device=device).requires_grad_()
    output = visops.prroi_pool(ramp(device), wide[:, 1:6], 1)
    output.sum().backward()
    assert_values(output, [7.5] * 2)
    assert_values(wide.grad, [[0, 0, 0.5, 2, 0.5, 2, 0]] * 2)


def test_boxes_in_a_list_get_their_gradient(backend, device):
    corners = boxes([1, 1, 5, 5], device=device).requires_grad_()
    visops.prroi_pool(ramp(device), [corners], 1, 0.5).sum().backward()
    assert_values(corners.grad, [0.25, 1, 0.25, 1])


def test_a_tiny_box_keeps_its_gradient_in_float32(backend, device):
    features, rois = torch.randn(1, 4, 36, 36), boxes([0, 30.3, 29.6, 30.301, 29.601])
    call = partial(visops.prroi_pool, output_size=7)
    got = support.gradients(call, {"features": features.to(device), "rois": rois.to(device)}, BOTH)
    want = support.gradients(partial(_integral, bins=7), {"features": features.double(), "rois": rois.double()}, BOTH)
    torch.testing.assert_close(got["grad rois 0"].cpu().double(), want["grad rois 0"], rtol=0.01, atol=0)
    assert_close(got["output 0"], want["output 0"])


@pytest.mark.parametrize("box", [[0, 1, 1, 1, 3], [0, 1, 3, 3, 1], [0, 3, 3, 1, 1]])
def test_a_box_without_area_gives_zeros(box, backend, device):
    inputs = {"features": ramp(device) + 1, "rois": boxes(box, device=device)}
    for name, result in support.gradients(partial(visops.prroi_pool, output_size=2), inputs, BOTH).items():
        assert not result.any(), name


def test_equals_the_integral(backend, device):
    rois = torch.cat([random_rois(5, 2, 9, 12), boxes([0, 0, 0, 6, 3], [1, -30, -20, 40, 50], [1, -1, -1, 11, 8])])
    inputs = {"features": torch.randn(2, 5, 9, 12, dtype=torch.float64).to(device), "rois": rois.to(device)}
    assert_all_close(
        support.gradients(partial(visops.prroi_pool, output_size=3), inputs, BOTH),
        support.gradients(partial(_integral, bins=3), inputs, BOTH),
    )


@full
def test_kernels_match_the_reference(kernels, device, guards):
    def test(draw, small):
        features, scale = support.draw_map(draw, small), draw(st.sampled_from([1, 0.25, 0.3]))
        call = partial(visops.prroi_pool, output_size=support.draw_bins(draw, small), spatial_scale=scale)
        inputs = {"features": features, "rois": support.draw_rois(draw, small, features, scale)}
        support.assert_matches_reference(call, inputs, BOTH, device, guards, support.sampling_tolerance(features))

    support.for_drawn_inputs(kernels, test)


def test_a_second_derivative_in_the_boxes_is_refused(backend, device):
    rois = boxes([0, 0.5, 0.5, 2.5, 2.5], device=device).requires_grad_()
    (gradient,) = torch.autograd.grad(visops.prroi_pool(ramp(device), rois, 1).sum(), rois, create_graph=True)
    with pytest.raises(NotImplementedError, match="no gradient with respect to rois"):
        gradient.sum().backward()


def test_the_module(backend, device):
    module, rois = visops.PrRoIPool((1, 2), 0.5), boxes([0, 0, 0, 6, 6], device=device)
    assert_values(module(ramp(device), rois), [6.75, 8.25])
    assert repr(module) == "PrRoIPool(output_size=(1, 2), spatial_scale=0.5)"
