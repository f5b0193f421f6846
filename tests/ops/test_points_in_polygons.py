from math import inf, nan

import shapely
import torch

import visops

from ..contract import shapes
from ..contract.cases import assert_close
from .geometry import polygons_of


def test_against_shapely_with_many_points_on_edges(backend):
    points, polygons = torch.randint(-2, 12, (600, 2)).float(), shapes.polygons(400).round().float()
    polygons = polygons[shapely.is_valid(polygons_of(polygons))]
    want = shapely.contains_xy(polygons_of(polygons), *points.T[:, :, None].numpy())
    assert torch.equal(visops.points_in_polygons(points, polygons), torch.from_numpy(want).float())


def test_the_even_odd_rule_and_what_is_not_finite(backend):
    points = torch.tensor([[1, 2], [2, 1], [2, 2], [nan, 2], [-inf, 2]], dtype=torch.float64)
    got = visops.points_in_polygons(points, torch.tensor([[0, 0, 4, 4, 4, 0, 0, 4], [0, 0, 4, 0, inf, 4, 0, 4]]).half())
    assert got.dtype == torch.float32
    assert_close(got, [[1, nan], [0, nan], [0, nan], [0, nan], [0, nan]])


def test_millions_of_pairs():
    assert visops.points_in_polygons(torch.ones(21824, 2), torch.tensor([[0.0, 0, 2, 0, 2, 2, 0, 2]] * 100)).all()
