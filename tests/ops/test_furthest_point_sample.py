from math import inf, nan

import numpy as np
import pytest
import torch

import visops

from ..contract import clouds
from ..tiers import full_on


def on_the_axis(*xs, device="cpu"):
    return torch.tensor([[[x, 0.0, 0.0] for x in xs]], device=device)


def by_a_gpus_reduction(points, count, width=1024):
    """Each thread keeps the first of its furthest points, and the upper half then folds onto the lower."""
    threads = 1 << min(len(points), width).bit_length() - 1
    reach, samples = np.full(len(points), np.inf, points.dtype), [0]
    while len(samples) < count:
        reach = np.minimum(reach, sum((points - points[samples[-1]]).T ** 2))
        best = np.array([thread + threads * reach[thread::threads].argmax() for thread in range(threads)])
        while len(best) > 1:
            lower, upper = np.split(best, 2)
            best = np.where(reach[upper] > reach[lower], upper, lower)
        samples.append(int(best[0]))
    return samples


@full_on("triton")
@pytest.mark.parametrize("kind", clouds.AWKWARD)
def test_awkward_clouds_and_their_ties(kind, backend, device):
    points = clouds.AWKWARD[kind](clouds.surface(2500)).float()
    got = visops.furthest_point_sample(points[None].to(device), 40)
    assert got[0].tolist() == by_a_gpus_reduction(points.numpy(), 40)


@pytest.mark.parametrize(
    ("xs", "wanted"),
    [
        ((0, 1, -1, 0.5), [0, 2]),
        ((0, 3e5, 2e5), [0, 1]),
        ((0, 1, nan, 3), [0, 3, 1, 2, 0]),
        ((inf, 5, nan, 7, 5), [1, 3, 0, 2, 4, 4]),
        ((nan, nan), [0, 1, 0]),
        ((2, 2, 3), [0, 2, 0, 0]),
    ],
)
def test_worked_samples(xs, wanted, backend, device):
    points = on_the_axis(*xs, device=device)
    assert visops.furthest_point_sample(points, len(wanted))[0].tolist() == wanted
    distances = (points[..., :1] - points[:, None, :, 0]) ** 2
    assert visops.furthest_point_sample_with_dist(distances, len(wanted))[0].tolist() == wanted


def test_features_count_as_coordinates(backend, device):
    points, features = clouds.surface(1, 150), torch.rand(1, 20, 150).double()
    wanted = by_a_gpus_reduction(torch.cat([points[0], features[0].T], dim=1).numpy(), 12)
    assert visops.PointsSampler([12], ["F-FPS"])(points.to(device), features.to(device))[0].tolist() == wanted


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: visops.furthest_point_sample(torch.ones(1, 5, 4), 2), r"\(B, N, 3\), got \(1, 5, 4\)"),
        (lambda: visops.furthest_point_sample(torch.ones(1, 0, 3), 2), "must have a point"),
        (lambda: visops.furthest_point_sample(torch.ones(1, 5, 3), -1), "num_points must be in"),
        (lambda: visops.furthest_point_sample_with_dist(torch.ones(1, 5, 4), 2), "points_dist must have shape"),
        (lambda: visops.PointsSampler([1, 1], ["D-FPS"] * 2, [-1, -1])(torch.ones(1, 5, 3)), "only its last may be -1"),
        (lambda: visops.PointsSampler([1], ["D-FPS"], [6])(torch.ones(1, 5, 3)), "within the 5 points"),
        (lambda: visops.PointsSampler([1], ["FS"])(torch.ones(1, 5, 3)), "need features"),
        (lambda: visops.PointsSampler([1], ["X"]), "each mode must be"),
        (lambda: visops.PointsSampler([1, 2]), "equally long"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
