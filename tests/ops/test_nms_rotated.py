from math import nan

import pytest
import torch

import visops

from ..contract import shapes
from ..contract.cases import assert_same_bits_at_any_thread_count
from ..tiers import quick_on
from . import geometry
from .geometry import corners_of, exact_iou

FORMS = {"nms_rotated": lambda boxes: boxes, "nms_quadri": corners_of}
each_form = pytest.mark.parametrize("name", FORMS)


def _greedy(removes, scores, labels=None):
    removes = removes if labels is None else removes & (labels[:, None] == labels)
    kept, is_gone = [], torch.zeros(len(scores), dtype=torch.bool)
    for box in scores.argsort(descending=True, stable=True).tolist():
        if not is_gone[box]:
            kept.append(box)
            is_gone |= removes[box]
    return kept


@each_form
@quick_on("scene", ["far", "usual", "tiny", "slivers", "upright"])
def test_against_shapely(scene, name, backend, device):
    dets = FORMS[name](torch.cat(geometry.troubled_pairs(scene, 2))).float()
    scores, overlaps = torch.randint(9, (len(dets),)).float(), exact_iou(dets, dets, False)
    assert (overlaps - 0.31).abs().min() > 1e-4
    rows, kept = getattr(visops, name)(dets.to(device), scores.to(device), 0.31)
    assert kept.tolist() == _greedy(overlaps > 0.31, scores) and len(kept) < 35
    assert torch.equal(rows.cpu(), torch.column_stack([dets, scores])[kept.cpu()])


@each_form
@quick_on("threshold", [0.1, 0, 0.7])
@pytest.mark.parametrize("classes", [0, 3])
def test_the_search_through_buckets_misses_nothing(classes, threshold, name, guards):
    objects = geometry.random_boxes(1200, 2000, (4, 60)) + torch.tensor([3e4, 0, 0, 0, 0])
    boxes = objects.repeat(3, 1) + torch.randn(3600, 5) * torch.tensor([2, 2, 1, 1, 0.05])
    dets = FORMS[name](boxes).float()
    scores = torch.rand(3600)
    labels = torch.randint(classes, (3600,)) if classes else None
    kept = assert_same_bits_at_any_thread_count(lambda: getattr(visops, name)(dets, scores, threshold, labels)[1])
    assert kept.tolist() == _greedy(
        getattr(visops, name.replace("nms", "box_iou"))(dets, dets) > threshold, scores, labels
    )


@each_form
def test_labels_keep_classes_apart(name, backend, device):
    dets, scores = FORMS[name](torch.tensor([[5, 5, 4, 2, 0.3]] * 3)).float().to(device), torch.ones(3, device=device)
    for labels in ([0, 1, 0], [0.0, 1.0, 0.0], [2**40, 2**40 + 1, 2**40]):
        assert getattr(visops, name)(dets, scores, 0.5, torch.tensor(labels))[1].tolist() == [0, 1]
    assert visops.batched_nms(dets, scores, torch.tensor([0, 0, 1]), {"type": name, "iou_threshold": 0.5})[
        1
    ].tolist() == [0, 2]


def test_only_what_is_above_the_threshold_is_dropped(backend, device):
    dets = torch.tensor([[0, 0, 2, 1, 0], [0, 0, 1, 1, 0], [9, 0, 1, 1, 1.0]], device=device)
    scores = torch.ones(3, device=device)
    assert visops.nms_rotated(dets, scores, 0.5)[1].tolist() == [0, 1, 2]
    assert visops.nms_rotated(dets, scores, 0)[1].tolist() == [0, 2]


def test_empty_boxes_and_those_that_are_not_finite_overlap_nothing(backend, device):
    dets = torch.tensor([[0, 0, 2, 2, nan], [0, 0, 0, 0, 0], [0, 0, -2, 2, 0], [0, 0, 2, 2, 0]], device=device).repeat(
        2, 1
    )
    assert visops.nms_rotated(dets, torch.ones(8, device=device), 0)[1].tolist() == [0, 1, 2, 3, 4, 5, 6]


def test_further_columns_are_carried_along_and_no_angle_is_negated(backend, device):
    dets = torch.tensor([[0, 0, 9, 1, 0.78, 7], [1, -1, 9, 1, 0.78, 8]], device=device)
    assert len(visops.nms_rotated(dets, dets[:, 5], 0.3)[1]) == 2
    assert torch.equal(visops.nms_rotated(dets, dets[:, 5], 0.3, clockwise=False)[0], dets[1:, [0, 1, 2, 3, 4, 5, 5]])


def test_no_boxes(backend, device):
    none, scores = torch.zeros(0, 8, device=device), torch.zeros(0, device=device)
    rows, kept = visops.nms_rotated(none[:, :5], scores, 0.5)
    assert (rows.shape, kept.shape, kept.dtype) == ((0, 6), (0,), torch.int64)
    for function, columns in (
        (visops.nms3d, 7),
        (visops.nms3d_normal, 7),
        (visops.nms_bev, 5),
        (visops.nms_normal_bev, 5),
    ):
        assert function(none[:, :columns], scores, 0.5).shape == (0,)


def test_the_views_from_above(backend, device):
    solids, scores = shapes.solids(25).float(), torch.rand(25)
    turned, upright = solids[:, [0, 1, 3, 4, 6]], solids[:, [0, 1, 3, 4, 6]] * torch.tensor([1, 1, 1, 1, 0])
    want, want_upright = (_greedy(exact_iou(boxes, boxes, False) > 0.2, scores) for boxes in (turned, upright))
    best = scores.argsort(descending=True)[:9].tolist()
    solids[:, 2] = nan
    solids, corners, scores = solids.to(device), shapes.by_corners(turned).to(device), scores.to(device)
    assert visops.nms3d(solids, scores, 0.2).tolist() == visops.nms_bev(corners, scores, 0.2).tolist() == want
    assert (
        visops.nms3d_normal(solids, scores, 0.2).tolist()
        == visops.nms_normal_bev(corners, scores, 0.2).tolist()
        == want_upright
    )
    assert visops.nms_bev(corners, scores, 0.2, 9).tolist() == [box for box in want if box in best]
    assert visops.nms_bev(corners, scores, 0.2, post_max_size=2).tolist() == want[:2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: visops.nms_rotated(x[:, :4], x[:, 0], 0.5), r"nms_rotated: dets must have shape \(n, 5 or more\)"),
        (lambda x: visops.nms_quadri(x, x[:1, 0], 0.5), r"nms_quadri: scores must have shape \(2\), got \(1,\)"),
        (lambda x: visops.nms_rotated(x, x[:, 0], nan), "nms_rotated: iou_threshold must be at least 0, got nan"),
        (lambda x: visops.nms_rotated(x, x[:, 0], 0.5, x), r"nms_rotated: labels must have shape \(2\)"),
        (lambda x: visops.nms3d(x, x[:, 0], 0.5), r"nms3d: boxes must have shape \(n, 7\), got \(2, 8\)"),
        (
            lambda x: visops.nms_bev(x[:, :5], x[:, 0], 0.5, -1),
            "nms_bev: pre_max_size must be None or at least 0, got -1",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        call(torch.ones(2, 8))
