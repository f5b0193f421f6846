from math import nan

import pytest
import shapely
import torch

import visops

from ..contract.cases import assert_close
from .geometry import polygons_of, troubled_pointsets


@pytest.mark.parametrize("scale", [1, 1e7, 1e-6])
def test_against_shapely(scale, backend):
    pointsets = torch.cat(list(troubled_pointsets(60).values())).mul(scale).float()
    corners, hulls = visops.min_area_polygons(pointsets).double() / scale, polygons_of(pointsets.double() / scale)
    across, down = corners[:, 0:2] - corners[:, 2:4], corners[:, 4:6] - corners[:, 2:4]
    assert (
        abs(across.norm(dim=1).mul(down.norm(dim=1)).numpy() - shapely.area(shapely.oriented_envelope(hulls))).max()
        < 3e-4
    )
    assert (across * down).sum(1).abs().max() < 1e-4 and across.min() > -1e-5
    around = shapely.convex_hull(shapely.multipoints(corners.view(-1, 4, 2).numpy()))
    assert shapely.covers(shapely.buffer(around, 1e-4), hulls).all()


@pytest.mark.parametrize(
    ("points", "want"),
    [
        ([(3, 4), (1, 2), (3, 2), (1, 4)], [3, 2, 1, 2, 1, 4, 3, 4]),
        ([(2, 3), (4, 0), (0, 0)], [4, 0, 0, 0, 0, 3, 4, 3]),
        ([(0.1 * k, -0.3 * k) for k in range(9)], [0.8, -2.4, 0.8, -2.4, 0, 0, 0, 0]),
        ([(5, 6)], [5, 6] * 4),
        ([(5, 6), (nan, 0)], [nan] * 8),
    ],
    ids=["upright", "three edges tie", "collinear", "one point", "not finite"],
)
def test_worked_values(points, want, backend):
    assert_close(visops.min_area_polygons(torch.tensor((points * 9)[:9]).float().view(1, 18)), [want])
