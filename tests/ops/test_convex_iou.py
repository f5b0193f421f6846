from math import nan

import pytest
import shapely
import torch

import visops

from ..contract import shapes
from ..contract.cases import assert_close
from .geometry import exact_iou, polygons_of, troubled_pointsets


@pytest.mark.parametrize("shift", [0, 1e6])
def test_against_shapely(shift, backend, device):
    pointsets = torch.cat(list(troubled_pointsets(10).values())).add(shift).float()
    polygons = (shapes.polygons(40) - 5).round().add(shift).float()
    polygons = polygons[shapely.is_valid(polygons_of(polygons))][:6]
    got = visops.convex_iou(pointsets.to(device), polygons.to(device)).cpu()
    assert (got - exact_iou(pointsets, polygons, False)).abs().max() < 2e-6
    is_apart = shapely.disjoint(polygons_of(pointsets)[:, None], polygons_of(polygons))
    assert is_apart.sum() > 50 and not got[is_apart].any()


def test_two_shapes_without_area_give_nan_however_far_apart(backend, device):
    pointsets = torch.tensor([[1.0] * 18, [0, 0, 2, 0, 2, 2] + [0, 2] * 6, [nan] + [1] * 17], device=device)
    polygons = torch.tensor([[50.0] * 8, [0, 0, 1, 0, 1, 2, 0, 2]], device=device)
    assert_close(visops.convex_iou(pointsets, polygons), [[nan, 0], [0, 0.5], [nan, nan]])


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"^convex_iou: pointsets must have shape \(n, 18\), got \(2, 9, 2\)"):
        visops.convex_iou(torch.ones(2, 9, 2), torch.ones(2, 8))
