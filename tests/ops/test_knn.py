from math import inf, nan

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

import visops

from ..contract import clouds
from ..tiers import full, full_on
from .test_furthest_point_sample import on_the_axis


def all_squares(queries, points):
    return sum((queries.numpy().T[:, :, None] - points.numpy().T[:, None]) ** 2)


@full_on("triton")
@pytest.mark.parametrize("k", [1, 3, 20])
@pytest.mark.parametrize("kind", clouds.AWKWARD)
def test_awkward_clouds_and_their_ties(kind, k, backend, device):
    count, asking = (300, 20) if backend == "triton" else (5000, 300)
    points, centres = clouds.AWKWARD[kind](clouds.surface(count + asking)).float().split(count)
    got = visops.knn(k, points[None].to(device), centres[None].to(device))[0].T.cpu()
    np.testing.assert_array_equal(got, all_squares(centres, points).argsort(kind="stable")[:, :k])


@pytest.mark.parametrize(("dimensions", "k"), [(1, 2), (2, 150), (7, 5), (16, 2), (64, 1)])
def test_any_small_dimension_and_many_neighbours(dimensions, k, backend, device):
    points, centres = torch.rand(200, dimensions).double(), torch.rand(3, dimensions).double()
    got = visops.knn(k, points[None].to(device), centres[None].to(device))[0].T.cpu()
    np.testing.assert_array_equal(got, cKDTree(points).query(centres, k)[1].reshape(3, k))


@full
def test_a_cloud_that_is_first_cut_into_pieces():
    points, targets = clouds.surface(1, 200_000), clouds.surface(1, 500)
    np.testing.assert_array_equal(visops.three_nn(targets, points)[1][0], cKDTree(points[0]).query(targets[0], 3)[1])


def test_far_points_are_found(backend, device):
    assert visops.knn(1, on_the_axis(3e5, 2e5, device=device), on_the_axis(0, device=device)).item() == 1


def test_points_that_are_not_finite(backend, device):
    targets, sources = on_the_axis(0, nan, device=device), on_the_axis(inf, 4, nan, -3, device=device)
    distances, indices = visops.three_nn(targets.requires_grad_(), sources)
    torch.testing.assert_close(distances.cpu(), torch.tensor([[[3, 4, inf], [nan] * 3]]), equal_nan=True)
    assert indices.tolist() == [[[3, 1, 0], [0, 0, 0]]] and not distances.requires_grad
    assert visops.knn(6, sources, targets)[0].T.tolist() == [[3, 1, 0, 0, 0, 0], [0] * 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: visops.knn(0, torch.ones(1, 5, 3)), r"k must be in \[1, 4096\], got 0"),
        (lambda: visops.knn(1, torch.ones(1, 5, 1025)), "number of coordinates"),
        (lambda: visops.knn(1, torch.ones(1, 5, 4), torch.ones(1, 5, 3)), r"center_xyz must have shape \(1, M, 4\)"),
        (lambda: visops.three_nn(torch.ones(1, 5, 4), torch.ones(1, 5, 4)), "three_nn: target must have shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
