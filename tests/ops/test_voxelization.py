"""Voxelization and dynamic_scatter."""

import re
from math import inf, nan

import numpy as np
import pytest
import torch

import visops

from ..contract import clouds
from ..processes import python
from ..tiers import slow

_SIZE, _RANGE = (0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1)


def test_a_decimal_lattice_is_divided_in_float32(backend, device):
    points = (torch.rand(5000, 3) * torch.tensor([70, 80, 4]) + torch.tensor(_RANGE[:3])).round(decimals=2)
    cells = np.floor((points.numpy() - np.float32(_RANGE[:3])) / np.float32(_SIZE))
    wanted = np.where((cells < [1408, 1600, 40]).all(1, keepdims=True), cells[:, ::-1], -1)
    np.testing.assert_array_equal(visops.voxelization(points.to(device), _SIZE, _RANGE, -1).cpu(), wanted)


@pytest.mark.parametrize("size", [0.07, 1e-6])
def test_hard_voxels_against_a_dictionary(size, backend, device):
    points, grid = clouds.surface(3000).float(), ([size] * 3, (0, 0, -0.5, 0.9, 1, 0.5))
    voxels = {}
    for point, cell in zip(points.tolist(), map(tuple, visops.voxelization(points, *grid, -1).tolist()), strict=True):
        if cell[0] >= 0 and (cell in voxels or len(voxels) < 200):
            voxels.setdefault(cell, []).append(point)
    got = visops.voxelization(points.to(device), *grid, 5, 200)
    assert got[0].tolist() == [(members + [[0] * 3] * 5)[:5] for members in voxels.values()]
    assert [*map(tuple, got[1].tolist())] == list(voxels)
    assert got[2].tolist() == [min(len(members), 5) for members in voxels.values()]


def test_a_point_outside_on_any_axis_has_no_cell(backend, device):
    points = torch.tensor([[9, 0, 0], [0, -1, 0], [0, 0, nan], [inf, 0, 0], [2.9, 0, 0]], device=device)
    layer = visops.Voxelization((1, 1, 1), (0, 0, 0, 2.5, 1, 1), -1)
    assert layer(points).tolist() == [[-1] * 3] * 4 + [[0, 0, 2]]
    assert layer.grid_size.tolist() == [3, 1, 1] and layer.pcd_shape == [1, 1, 3]


def test_the_layer_has_a_limit_for_training_and_one_for_evaluation():
    layer, points = visops.Voxelization(np.full(3, 0.1), torch.tensor([0, 0, 0, 1, 1, 1]), 2, (3, 7)), torch.rand(99, 3)
    assert (len(layer(points)[0]), len(layer.eval()(points)[0])) == (3, 7)
    assert [part.shape for part in layer(points[:0])] == [(0, 2, 3), (0, 3), (0,)]


def test_a_maximum_keeps_nan_and_gives_its_gradient_to_the_first_winner(backend, device):
    feats = torch.tensor([[nan, 2, -inf], [1, 2, -inf], [nan, 0, 0], [7, 7, 7]], device=device, requires_grad=True)
    reduced, cells = visops.dynamic_scatter(feats, torch.tensor([[4], [4], [2**62], [-1]], device=device))
    reduced.sum().backward()
    np.testing.assert_equal(reduced.tolist(), [[nan, 2, -inf], [nan, 0, 0]])
    assert cells.tolist() == [[4], [2**62]] and feats.grad.tolist() == [[1, 1, 1], [0] * 3, [1] * 3, [0] * 3]


def test_means_of_many_points_against_numpy():
    feats, coors = torch.randn(5000, 33).double(), torch.randint(2**40, (300, 4))[torch.randint(300, (5000,))]
    cells, voxels, counts = np.unique(coors, axis=0, return_inverse=True, return_counts=True)
    reduced, got = visops.dynamic_scatter(feats, coors, "mean")
    np.testing.assert_array_equal(got, cells)
    np.testing.assert_allclose(reduced, np.eye(len(cells))[voxels.ravel()].T @ feats.numpy() / counts[:, None])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: visops.voxelization(torch.ones(5, 2), _SIZE, _RANGE), "must begin with x, y and z"),
        (lambda: visops.voxelization(torch.ones(5, 3), (0.1, 0, 1), _RANGE), "positive size"),
        (lambda: visops.voxelization(torch.ones(5, 3), _SIZE, _RANGE[::-1]), "positive size"),
        (lambda: visops.voxelization(torch.ones(5, 3), [1e-6] * 3, _RANGE), r"fewer than 2\^62 cells"),
        (lambda: visops.voxelization(torch.ones(5, 3), _SIZE[:2], _RANGE), "must have 3 numbers"),
        (lambda: visops.voxelization(torch.ones(5, 3), _SIZE, _RANGE, 0), "max_points must be in"),
        (lambda: visops.dynamic_scatter(torch.ones(5, 3), torch.ones(4, 3).int()), r"feats must have shape \(4, C\)"),
        (lambda: visops.dynamic_scatter(torch.ones(5, 3), torch.ones(5, 3).int(), "avg"), "reduce_type must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@slow
def test_the_example_covers_its_cloud_with_samples_and_voxels(tmp_path):
    printed = python("examples/point_cloud.py", "--output", tmp_path / "cloud.png")
    points, voxels, gap = map(float, re.search(r"(\d+) points fill (\d+) voxels, .* ([\d.]+) m", printed).groups())
    assert points > 100_000 and 2000 < voxels < 20_000 and 0.03 < gap < 0.1
    assert (tmp_path / "cloud.png").stat().st_size > 100_000
