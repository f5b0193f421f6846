import pytest
import torch
from mmcv import ops

import visops

from ...contract import shapes
from ...contract.cases import assert_close
from ..entry_points import EntryPoint


def _arguments(make, aligned=False):
    def arguments():
        values = {"boxes1": make(5).float(), "boxes2": make(5 if aligned else 7).float(), "mode_flag": 1}
        return values | {"ious": torch.rand(5 if aligned else 35), "aligned": aligned}

    return arguments


def _solids():
    return {"boxes_a": shapes.solids(5).float(), "boxes_b": shapes.solids(7).float(), "ans_overlap": torch.rand(5, 7)}


ENTRY_POINTS = [
    EntryPoint(
        "box_iou_rotated", _arguments(shapes.boxes), "ious", refusals=[({"mode_flag": 2}, ValueError, "mode must be 0")]
    ),
    EntryPoint("box_iou_quadri", _arguments(shapes.polygons, aligned=True), "ious"),
    EntryPoint("iou3d_boxes_overlap_bev_forward", _solids, "ans_overlap"),
]
OTHER_CALLS = {
    "mmcv.box_iou_rotated": (ops.box_iou_rotated, lambda: (shapes.boxes(5).float(), shapes.boxes(7).float())),
    "mmcv.box_iou_quadri": (ops.box_iou_quadri, lambda: (shapes.polygons(5).float(), shapes.polygons(7).float())),
}


def test_anticlockwise_boxes_with_a_score_column():
    scored, plain = torch.cat([shapes.boxes(5), torch.rand(5, 1)], dim=1).float(), shapes.boxes(7).float()
    got = ops.box_iou_rotated(bboxes1=scored, bboxes2=plain, clockwise=False)
    assert_close(got, visops.box_iou_rotated(scored[:, :5], plain, clockwise=False))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("box_iou_rotated", shapes.boxes),
        ("box_iou_quadri", shapes.polygons),
        ("boxes_iou3d", shapes.solids),
        ("boxes_overlap_bev", shapes.solids),
    ],
)
def test_overlaps_are_constants_as_models_expect(name, make):
    rows = make(4).float().requires_grad_()
    assert not getattr(ops, name)(rows, rows).requires_grad
