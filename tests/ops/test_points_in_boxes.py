"""The three operators on points in 3D boxes."""

from math import inf, nan

import numpy as np
import pytest
import shapely
import torch
from shapely import affinity

import visops

from ..contract import clouds

_CUBE = [0.0, 0, 0, 2, 2, 2, 0]


def test_against_shapely(backend, device):
    points, boxes = clouds.surface(700), clouds.cuboids(20)
    got = visops.points_in_boxes_all(points[None].to(device), boxes[None].to(device))[0].cpu()
    for column, (x, y, z, length, width, height, yaw) in zip(got.T, boxes.tolist(), strict=True):
        upright = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
        inside = shapely.contains_xy(affinity.rotate(upright, yaw, use_radians=True), points[:, :2].numpy())
        np.testing.assert_array_equal(column, inside & ((points[:, 2] >= z) & (points[:, 2] <= z + height)).numpy())


def test_what_is_not_finite_is_outside(backend, device):
    points = torch.tensor([[[0, 0, nan], [inf, 0, 1], [0, 0, 1]]], device=device)
    boxes = torch.tensor([[[0, 0, 0, inf, 2, 2, 0], _CUBE]], device=device)
    assert visops.points_in_boxes_part(points, boxes).tolist() == [[-1, -1, 1]]
    assert visops.points_in_boxes_part(points, boxes[:, :0]).tolist() == [[-1, -1, -1]]


def test_a_box_that_is_not_finite_pools_nan_and_passes_no_gradient(backend, device):
    boxes = torch.tensor([[0, 0, 0, 2, nan, 2, 0], _CUBE], device=device)
    points, features = torch.tensor([[0.0, 0, 1]], device=device), torch.ones(1, 1, device=device, requires_grad=True)
    for pooled in (
        visops.RoIAwarePool3d(1)(boxes, points, features),
        visops.RoIPointPool3d(1)(points[None], features[None], boxes[None])[0][0, ..., 3:],
    ):
        np.testing.assert_equal(pooled.flatten().tolist(), [nan, 1])
        assert torch.autograd.grad(pooled.sum(), features)[0].item() == 1


def test_more_than_256_cells_in_float64_from_strided_points(backend, device):
    points = torch.tensor([[285.5 / 150 - 1, 0, 1, 9]], dtype=torch.float64, device=device)
    features = torch.tensor([[1 + 1e-12]], dtype=torch.float64, device=device)
    pooled = visops.RoIAwarePool3d((300, 1, 1))(torch.tensor([_CUBE], device=device), points[:, :3], features).flatten()
    assert pooled.nonzero().tolist() == [[285]] and pooled[285].item() == 1 + 1e-12


def test_a_cells_maximum_and_its_winner(backend, device):
    features = torch.tensor([[1, -inf, 1, -2], [nan, -inf, 1, -1], [5, 9, 9, 9]], device=device, requires_grad=True)
    points = torch.tensor([[0.0, 0, 1]] * 3, device=device)
    pooled = visops.RoIAwarePool3d(1, 3)(torch.tensor([_CUBE], device=device), points, features)
    pooled.sum().backward()
    np.testing.assert_equal(pooled.flatten().tolist(), [nan, 0, 1, -1])
    assert features.grad.tolist() == [[0, 0, 1, 0], [1, 0, 0, 1], [0] * 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: visops.points_in_boxes_all(torch.ones(1, 5, 3), torch.ones(2, 1, 7)),
            r"boxes must have shape \(1, T, 7\)",
        ),
        (lambda: visops.RoIAwarePool3d((2, 2)), "three positive sides"),
        (lambda: visops.RoIAwarePool3d(257), r"at most 2\^24 cells"),
        (lambda: visops.RoIAwarePool3d(2, mode="sum"), "mode must be"),
        (
            lambda: visops.RoIPointPool3d(0)(torch.ones(1, 5, 3), torch.ones(1, 5, 1), torch.ones(1, 1, 7)),
            "num_sampled",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
