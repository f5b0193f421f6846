from math import inf, nan

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

import visops

from .test_furthest_point_sample import on_the_axis


@pytest.mark.parametrize(("dimensions", "n", "m"), [(2, 1, 1), (2, 9, 40), (3, 301, 77), (6, 33, 20)])
def test_odd_and_unequal_sets(dimensions, n, m, backend, device):
    first, second = torch.rand(n, dimensions).double(), torch.rand(m, dimensions).double()
    got = [part[0].cpu() for part in visops.chamfer_distance(first[None].to(device), second[None].to(device))]
    for squares, indices, queries, points in ((*got[::2], first, second), (*got[1::2], second, first)):
        distances, nearest = cKDTree(points).query(queries)
        np.testing.assert_allclose(squares, distances**2)
        np.testing.assert_array_equal(indices, nearest)


def test_a_nan_distance_passes_on_none_of_its_nan_gradient():
    first, second = on_the_axis(0, nan).requires_grad_(), on_the_axis(1, 2).requires_grad_()
    visops.chamfer_distance(first, second)[0].sqrt().nansum().backward()
    assert (first.grad[0, :, 0].tolist(), second.grad[0, :, 0].tolist()) == ([-1, 0], [1, 0])


def _with_gradients(first, second, device):
    sets = [on_the_axis(*xs, device=device).view(1, -1, 3).requires_grad_() for xs in (first, second)]
    distances = visops.chamfer_distance(*sets)[:2]
    gradients = torch.autograd.grad(distances, sets, [torch.ones_like(part) for part in distances])
    return [part[0].tolist() for part in (*distances, *(gradient[..., 0] for gradient in gradients))]


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ((0, 1), (2, 3, 4, 5), [[4, 1], [1, 4, 9, 16], [-4, -22], [8, 4, 6, 8]]),
        ((0,), (2**20,), [[2**40], [2**40], [-(2**22)], [2**22]]),
        ((nan, 1), (inf, 3), [[nan, 4], [nan, 4], [0, -8], [0, 8]]),
        ((1, 2), (), [[inf, inf], [], [0, 0], []]),
    ],
)
def test_worked_distances_and_gradients(first, second, wanted, backend, device):
    np.testing.assert_equal(_with_gradients(first, second, device), wanted)


@pytest.mark.parametrize("name", ["numba", "reference"])
@pytest.mark.parametrize("index", [-1, 2])
def test_the_gradient_refuses_a_nearest_point_that_is_not_there(index, name):
    first, second = on_the_axis(0), on_the_axis(1, 2)
    dist1, dist2, idx1, idx2 = visops.chamfer_distance(first, second)
    with visops.backend(name), pytest.raises(IndexError, match=rf"idx1 must be in \[0, 2\), got {index}"):
        torch.ops.visops.chamfer_distance_backward(dist1, dist2, first, second, idx1 + index, idx2)


def test_a_hessian_is_the_same_in_both_modes():
    first, second = torch.rand(1, 4, 2).double(), torch.rand(1, 3, 2).double()

    def loss(distances):
        return lambda points: sum(part.square().sum() for part in distances(points, second)[:2])

    def of_all_pairs(points, others):
        squares = (points[:, :, None] - others[:, None]).square().sum(3)
        return squares.amin(2), squares.amin(1)

    wanted, gradient = torch.func.hessian(loss(of_all_pairs))(first), torch.func.grad(loss(visops.chamfer_distance))
    for jacobian in (torch.func.jacfwd, torch.func.jacrev):
        torch.testing.assert_close(jacobian(gradient)(first), wanted)
