from functools import partial
from math import inf, nan

import pytest
import torch

import visops

from ..contract.cases import assert_all_close, assert_close, deterministic_algorithms
from .geometry import corners_of
from .support import gradients


def _by_grid_sample(features, best_rbboxes):
    (batch, _, height, width), boxes = features.shape, best_rbboxes.view(-1, 5)[:, [1, 0, 2, 3, 4]]
    points = torch.cat([boxes[:, :2], corners_of(boxes)], dim=1).view(batch, -1, 5, 2)
    last = torch.tensor([width - 1, height - 1])
    samples = torch.nn.functional.grid_sample(features, points / last * 2 - 1, "bilinear", "border", True)
    return features + (samples * ((points >= -1) & (points <= last + 1)).all(3)[:, None]).sum(3).view_as(features)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"])
def test_against_grid_sample(layout, in_order, backend, device):
    inputs = {"features": torch.randn(2, 19, 9, 16).contiguous(memory_format=layout)}
    inputs["best_rbboxes"] = torch.rand(2 * 9 * 16, 5) * torch.tensor([12, 19, 6, 6, 7]) - 1.5
    call = partial(visops.rotated_feature_align, spatial_scale=1, points=5)
    with deterministic_algorithms(in_order):
        got = gradients(call, {name: tensor.to(device) for name, tensor in inputs.items()}, ["features"])
    assert_all_close(got, gradients(_by_grid_sample, {name: t.double() for name, t in inputs.items()}, ["features"]))


@pytest.mark.parametrize("in_order", [False, True])
def test_y_comes_first_and_a_box_that_is_not_finite_gives_nan(in_order, backend, device):
    features = torch.tensor([[[[1.0, 2], [4, 8]]]], device=device, requires_grad=True)
    boxes = torch.tensor([[0, 1, 0, 0, 0], [9, 9, 0, 0, 0], [0, 0, 0, 0, nan], [inf, 0, 0, 0, 0]], device=device)
    with deterministic_algorithms(in_order):
        output = visops.rotated_feature_align(features, boxes, 1)
        output.backward(output.detach())
    assert_close(output, [[[[3, 2], [nan, nan]]]])
    assert_close(features.grad, [[[[3, 5], [0, 0]]]])


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"^rotated_feature_align: .* each of the 1x2x3 pixels, got \(5, 5\)"):
        visops.rotated_feature_align(torch.ones(1, 1, 2, 3), torch.ones(5, 5))
    with pytest.raises(ValueError, match=r"^rotated_feature_align: points must be 1 or 5, got 4"):
        visops.rotated_feature_align(torch.ones(1, 1, 2, 3), torch.ones(6, 5), points=4)
