import pytest
import torch
from mmcv import _ext, ops

import visops

from ...contract import shapes
from ..entry_points import EntryPoint


def _arguments():
    dets, scores = torch.cat([shapes.polygons(9), torch.randint(2, (9, 1))], dim=1).float(), torch.rand(9)
    values = {"dets": dets, "scores": scores, "order": scores.argsort(descending=True), "dets_sorted": dets.clone()}
    values |= {"boxes": shapes.solids(9).float(), "keep": torch.ones(9).long(), "num_out": torch.tensor(1)}
    return values | {"iou_threshold": 0.1, "multi_label": True, "nms_overlap_thresh": 0.1}


ENTRY_POINTS = [
    EntryPoint("nms_rotated", _arguments, traces=False),
    EntryPoint("nms_quadri", _arguments),
    EntryPoint("iou3d_nms3d_forward", _arguments, "keep"),
    EntryPoint("iou3d_nms3d_normal_forward", _arguments, "keep"),
]
OTHER_CALLS = {
    "mmcv.nms_rotated": (lambda *both: ops.nms_rotated(*both, 0.1), lambda: (shapes.boxes(9).float(), torch.rand(9))),
}
TWICE = torch.tensor([[5, 5, 4, 2, 0.3]] * 2), torch.tensor([0.2, 0.9])


@pytest.mark.parametrize("labels", [[], [torch.tensor([0, 1])]], ids=["up to 1.7.1", "later"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_the_entry_point_honours_labels(labels, multi_label):
    dets, order = torch.column_stack([TWICE[0], torch.tensor([0, 1])]), torch.tensor([1, 0])
    assert (
        _ext.nms_rotated(dets, TWICE[1], order, dets[order], *labels, 0.5, multi_label).tolist()
        == [1, 0][: 1 + multi_label]
    )


@pytest.mark.parametrize("name", ["nms3d", "nms3d_normal"])
def test_the_3d_entry_points_give_the_kept_places_and_their_count(name):
    values = _arguments()
    getattr(_ext, f"iou3d_{name}_forward")(values["boxes"], values["keep"], values["num_out"], nms_overlap_thresh=0.1)
    want = getattr(visops, name)(values["boxes"], -torch.arange(9.0), 0.1)
    assert torch.equal(values["keep"][: values["num_out"]], want) and len(want) < 9


def test_the_wrappers_honour_labels():
    labels = torch.tensor([2**24, 2**24 + 1])
    assert ops.nms_rotated(*TWICE, 0.5, labels)[1].tolist() == [1, 0]
    assert ops.batched_nms(*TWICE, labels, {"type": "nms_rotated", "iou_threshold": 0.5})[1].tolist() == [1, 0]
    assert ops.batched_nms(*TWICE, labels, {"type": "nms_rotated", "iou_threshold": 0.5}, True)[1].tolist() == [1]
    assert ops.nms_quadri(shapes.polygons(1).float().repeat(2, 1), TWICE[1], 0.5, labels)[1].tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_no_boxes_give_no_indices():
    scores = torch.zeros(0)
    kept = [ops.nms_rotated(torch.zeros(0, 5), scores, 0.5)[1], ops.nms_quadri(torch.zeros(0), scores, 0.5)[1]]
    kept += [ops.nms_bev(torch.zeros(0, 5), scores, 0.5), ops.nms3d(torch.zeros(0, 7), scores, 0.5)]
    assert all(indices.shape == (0,) and indices.dtype == torch.int64 for indices in kept)
