"""The entry points that take 3D boxes."""

import pytest
import torch

from ...contract import clouds
from ...contract.cases import assert_close, recorded
from ..entry_points import EXTENSION, EntryPoint


def _scene(out, *batch):
    values = {"points": clouds.surface(*batch, 70).float(), "boxes": clouds.cuboids(*batch, 5).float()}
    return values | {"out": torch.randint(9, out).int()}


def _pooled_points():
    values = _scene((2, 5), 2)
    values["boxes"][0, 0, 0] = 9
    values |= {"boxes3d": values["boxes"], "empty_flag": values["out"], "point_features": torch.rand(2, 70, 4)}
    return values | {"pooled": torch.rand(2, 5, 6, 7)}


def _pooled_cells():
    values, cells = _scene((5, 2, 3, 2, 4)), (5, 2, 3, 2, 4)
    values |= {"rois": values["boxes"], "pts": values["points"], "pts_feature": torch.rand(70, 4), "pool_method": 0}
    values |= {"argmax": values["out"], "pts_idx_of_voxels": values["out"].clone(), "pooled": torch.rand(cells)}
    return values | {"grad_out": torch.rand(cells), "grad_feature": torch.rand(70, 4)}


ENTRY_POINTS = [
    EntryPoint("points_in_boxes_part_forward", lambda: _scene((2, 70), 2), "out"),
    EntryPoint("points_in_boxes_all_forward", lambda: _scene((2, 70, 5), 2), "out"),
    EntryPoint("points_in_boxes_cpu_forward", lambda: _scene((5, 70)), "out"),
    EntryPoint("roipoint_pool3d_forward", _pooled_points, "pooled empty_flag"),
    EntryPoint("roiaware_pool3d_forward", _pooled_cells, "argmax pts_idx_of_voxels pooled", traces=False),
    EntryPoint("roiaware_pool3d_backward", _pooled_cells, adds_to="grad_feature", traces=False),
]


@pytest.mark.parametrize("case", recorded("RoIAwarePool3d").values(), ids=recorded("RoIAwarePool3d"))
def test_the_lists_of_cells_carry_the_recorded_gradient(case):
    pooled, method = torch.zeros_like(case["output"]), int(case.get("init.mode") == "avg")
    lists = torch.zeros(*pooled.shape[:4], case.get("init.max_pts_per_voxel", 128), dtype=torch.int32)
    argmax, grad = pooled.int(), torch.zeros_like(case["pts_feature"])
    EXTENSION["roiaware_pool3d_forward"](case["rois"], case["pts"], case["pts_feature"], argmax, lists, pooled, method)
    EXTENSION["roiaware_pool3d_backward"](lists, argmax, case["grad_output"], grad, method)
    assert_close(pooled, case["output"])
    assert_close(grad, case["grad_pts_feature"])
