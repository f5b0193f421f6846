from math import nan

import pytest
import shapely
import torch

import visops

from ..contract import shapes
from ..contract.cases import assert_close
from .geometry import polygons_of, shared_area, troubled_pointsets

SQUARE = [-1, 0, 6, 0, 6, 7, -1, 7.0]


def _exact(pointsets, polygons):
    hulls, quadrilaterals = polygons_of(pointsets), polygons_of(polygons)
    shared = shared_area(hulls, quadrilaterals)
    union = shapely.area(hulls) + shapely.area(quadrilaterals) - shared
    return torch.from_numpy(shared / union - 1 + union / shapely.area(polygons_of(torch.cat([pointsets, polygons], 1))))


def test_values_against_shapely(backend):
    pointsets = torch.cat(list(troubled_pointsets(30).values())).float()
    polygons = (shapes.polygons(len(pointsets)) - 5).float()
    giou, slopes = visops.convex_giou(pointsets, polygons)
    assert (giou - _exact(pointsets, polygons)).abs().max() < 2e-6 and slopes.isfinite().all()


def test_slopes_against_shapely_s_finite_differences(backend):
    pointsets, polygons = shapes.pointsets(30), shapes.polygons(30)
    slopes = [
        (_exact(pointsets + step, polygons) - _exact(pointsets - step, polygons)) / 2e-4
        for step in 1e-4 * torch.eye(18)
    ]
    assert_close(visops.convex_giou(pointsets.float(), polygons.float())[1], torch.stack(slopes, dim=1), tolerance=1e-3)


def test_only_the_first_point_at_each_corner_has_a_slope(backend):
    """The corners line up with the origin. The others repeat one, lie on an edge, or lie inside."""
    pointsets = torch.tensor([[0, 1, 4, 1, 0, 1, 0, 5, 2, 1, 2, 3, 1, 2, 4, 1, 0, 3.0]])
    giou, slopes = visops.convex_giou(pointsets, torch.tensor([SQUARE]))
    assert_close(giou, [8 / 49])
    assert_close(slopes * 49, [[-2, -2, 2, 0, 0, 0, 0, 2] + [0] * 10])


def test_a_row_that_is_not_finite_or_has_no_area(backend):
    pointsets = torch.tensor([[nan] + [1] * 17, [1] * 18], requires_grad=True)
    giou, slopes = visops.convex_giou(pointsets, torch.tensor([SQUARE, [2] * 8]))
    giou.square().sum().backward()
    assert giou.isnan().all() and not slopes.any() and not pointsets.grad.any()


def test_the_polygons_gradient_is_refused():
    with pytest.raises(NotImplementedError, match="convex_giou: there is no gradient with respect to polygons"):
        visops.convex_giou(shapes.pointsets(2), shapes.polygons(2).requires_grad_())[0].sum().backward()


def test_the_row_counts_must_match():
    with pytest.raises(ValueError, match=r"^convex_giou: .* got 2 and 3"):
        visops.convex_giou(torch.ones(2, 18), torch.ones(3, 8))
