import numpy as np
import pytest
import torch

import visops

from ..contract import clouds
from ..tiers import full_on
from .test_furthest_point_sample import on_the_axis
from .test_knn import all_squares


@full_on("triton")
@pytest.mark.parametrize("radius", [0.03125, 0.25, 8])
@pytest.mark.parametrize("kind", clouds.AWKWARD)
def test_awkward_clouds_in_balls_from_empty_to_full(kind, radius, backend, device):
    points, centres = clouds.AWKWARD[kind](clouds.surface(5040)).float().split(5000)
    got = visops.ball_query(radius / 4, radius, 12, points[None].to(device), centres[None].to(device))
    for row, squares in zip(got[0].tolist(), all_squares(centres, points), strict=True):
        hits = np.flatnonzero((squares == 0) | (squares >= radius**2 / 16) & (squares < radius**2)).tolist() or [0]
        assert row == (hits + hits[:1] * 12)[:12]


def test_a_stack_obeys_the_inner_radius_and_marks_an_empty_ball(backend, device):
    points, centres = on_the_axis(9, 0.5, 2, device=device)[0], on_the_axis(0, 0, device=device)[0]
    lengths = torch.tensor([[1, 2], [1, 1]], device=device)
    assert visops.ball_query(1, 3, 2, points, centres, *lengths).tolist() == [[-1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_radius": 1}, "min_radius < max_radius"),
        ({"max_radius": float("nan")}, "min_radius < max_radius"),
        ({"sample_num": 4097}, "sample_num must be in"),
        ({"xyz": torch.ones(5, 4)}, r"xyz must have shape \(N, 3\)"),
        ({"xyz_batch_cnt": None}, "go together"),
        ({"xyz_batch_cnt": torch.tensor([6, -1])}, "add up to the stack's 5 rows"),
        ({"xyz_batch_cnt": torch.tensor([5])}, "center_xyz_batch_cnt must have shape"),
    ],
)
def test_refusals(changes, message):
    arguments = {
        "min_radius": 0,
        "max_radius": 1,
        "sample_num": 2,
        "xyz": torch.ones(5, 3),
        "center_xyz": torch.ones(2, 3),
    }
    arguments |= {"xyz_batch_cnt": torch.tensor([2, 3]), "center_xyz_batch_cnt": torch.tensor([1, 1])}
    with pytest.raises(ValueError, match=message):
        visops.ball_query(**arguments | changes)
