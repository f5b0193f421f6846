"""The entry points of RepPoints' operators."""

import pytest
import torch
from mmcv import ops

from ...contract import shapes
from ...contract.cases import assert_close, recorded
from ..entry_points import EntryPoint, noise_like


def _arguments(output=(5, 19)):
    values = {
        "pointsets": shapes.pointsets(5).float(),
        "polygons": shapes.polygons(5).float(),
        "points": 2 + 6 * torch.rand(30, 2),
    }
    return values | {"ious": torch.rand(5, 5), "output": torch.rand(output)}


def _sets():
    values = noise_like(torch.empty(2, 3, 2), "xyz1", "grad_xyz1") | noise_like(
        torch.empty(2, 5, 2), "xyz2", "grad_xyz2"
    )
    values |= noise_like(torch.empty(2, 3), "dist1", "grad_dist1") | noise_like(
        torch.empty(2, 5), "dist2", "grad_dist2"
    )
    return values | {"idx1": torch.randint(5, (2, 3)).int(), "idx2": torch.randint(3, (2, 5)).int()}


ENTRY_POINTS = [
    EntryPoint("convex_iou", _arguments, "ious"),
    EntryPoint("convex_giou", _arguments, "output"),
    EntryPoint("min_area_polygons", _arguments, "polygons"),
    EntryPoint("points_in_polygons_forward", lambda: _arguments((30, 5)), "output"),
    EntryPoint("chamfer_distance_forward", _sets, "dist1 dist2 idx1 idx2"),
    EntryPoint("chamfer_distance_backward", _sets, adds_to="grad_xyz1 grad_xyz2"),
]


@pytest.mark.parametrize("case", recorded("chamfer_distance").values(), ids=recorded("chamfer_distance"))
def test_chamfer_distance_gives_the_recorded_numbers(case):
    points = [case[name].clone().requires_grad_() for name in ("xyz1", "xyz2")]
    outputs = ops.chamfer_distance(*points)
    for number, output in enumerate(outputs):
        assert_close(output, case[f"output{number}"])
    if "grad_xyz1" in case:
        grads = torch.autograd.grad(outputs[:2], points, [case["grad_output0"], case["grad_output1"]])
        assert_close(torch.stack(grads), torch.stack([case["grad_xyz1"], case["grad_xyz2"]]))


def test_chamfer_distance_between_sets_of_two_sizes():
    first, second = (torch.tensor([[[x, 0.0] for x in xs]], requires_grad=True) for xs in ((0, 1), (2, 3, 4, 5)))
    sum(distances.sum() for distances in ops.chamfer_distance(first, second)[:2]).backward()
    assert first.grad[0, :, 0].tolist() == [-4, -22] and second.grad[0, :, 0].tolist() == [8, 4, 6, 8]
