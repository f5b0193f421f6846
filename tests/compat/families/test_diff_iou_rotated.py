import pytest
import torch
from mmcv import _ext, ops
from mmcv.ops import diff_iou_rotated as parts

from ...contract import shapes
from ...ops.geometry import TROUBLES, exact_iou, troubled_pairs
from ..entry_points import EntryPoint


def _arguments():
    mask = torch.rand(2, 3, 24) < 0.3
    return {"vertices": torch.randn(2, 3, 24, 2), "mask": mask, "num_valid": mask.sum(2).int()}


ENTRY_POINTS = [EntryPoint("diff_iou_rotated_sort_vertices_forward", _arguments)]
LAYERS = {"mmcv.diff_iou_rotated_3d": (ops.diff_iou_rotated_3d, lambda: shapes.solids(18).float().view(2, 1, 9, 7))}


def test_the_wrapper_is_right_for_equal_boxes_and_far_from_the_origin():
    first, second = (boxes.float() for boxes in troubled_pairs("far", 20))
    assert (ops.diff_iou_rotated_2d(first[None], box2=second[None])[0] - exact_iou(first, second)).abs().max() < 5e-6


@pytest.mark.parametrize("trouble", TROUBLES)
def test_mmcv_s_own_python_on_our_sort(trouble):
    """Its areas cancel, and it finds crossings that are not there, so a few pairs stay wrong."""
    first, second = (
        boxes.float().view(len(TROUBLES), -1, 5)[TROUBLES.index(trouble)] for boxes in troubled_pairs("usual", 1000)
    )
    shared = parts.oriented_box_intersection_2d(parts.box2corners(first[None]), parts.box2corners(second[None]))[0][0]
    iou = shared / (first[:, 2:4].prod(1) + second[:, 2:4].prod(1) - shared)
    assert ((iou - exact_iou(first, second)).abs() > 0.01).sum() <= (0 if trouble == "general" else 5)


def test_a_vertex_level_with_the_mean_and_repeated_vertices_are_kept():
    pairs = torch.tensor([[[0, 0, 2, 2, 0], [0, 0, 4, 4, 0]], [[0, 0, 1, 1, torch.pi / 4], [-1, 0, 2, 4, 0]]])
    areas = parts.oriented_box_intersection_2d(*map(parts.box2corners, pairs[:, None]))[0]
    assert areas[0].tolist() == pytest.approx([1, 8])


def test_the_sort_starts_level_with_the_mean_and_pads():
    vertices, mask = torch.zeros(1, 2, 24, 2), torch.zeros(1, 2, 24, dtype=torch.bool)
    vertices[..., :8, :] = (
        torch.tensor([[9, 9], [10, 9], [10, 10], [9, 10]]).repeat(2, 1) + torch.arange(8)[:, None] // 4 * 9
    )
    vertices[0, :, [8, 9, 11, 20]] = torch.tensor([[0.0, -1], [1, 0], [-1, 0], [0, 1]])
    mask[0, 0, [8, 9, 11, 20]] = mask[0, 1, [8, 9]] = True
    order = _ext.diff_iou_rotated_sort_vertices_forward(vertices, mask, mask.sum(2).int())
    assert order.dtype == torch.int32 and order.tolist() == [[[9, 20, 11, 8, 9, 10, 10, 10, 10], [10] * 9]]
