from math import inf, nan, pi

import pytest
import shapely
import torch

import visops

from ..contract import shapes
from ..contract.cases import assert_close, assert_same_bits_at_any_thread_count
from ..guards import far_apart
from ..tiers import full_on, quick_on
from . import geometry
from .geometry import corners_of, exact_iou, polygons_of, troubled_pairs

FORMS = {"box_iou_rotated": lambda boxes: boxes, "box_iou_quadri": corners_of}
each_form = pytest.mark.parametrize("name", FORMS)


@each_form
@quick_on("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scene", geometry.SCENES)
def test_against_shapely_where_edges_nearly_coincide(scene, name, dtype, backend, device):
    first, second = (FORMS[name](boxes).to(dtype) for boxes in troubled_pairs(scene, 60))
    got = getattr(visops, name)(first.to(device), second.to(device), aligned=True).cpu()
    allowed = 1e-6 if dtype == torch.float64 else 1e-4 if scene == "slivers" else 5e-6
    assert (got - exact_iou(first, second)).abs().max() < allowed
    if dtype == torch.float32:
        assert not got[shapely.disjoint(polygons_of(first), polygons_of(second))].any()


@pytest.mark.parametrize("mode", ["iou", "iof"])
@pytest.mark.parametrize(
    ("function", "make"), [(visops.box_iou_rotated, shapes.boxes), (visops.box_iou_quadri, shapes.polygons)]
)
def test_all_pairs_of_general_shapes_against_shapely(function, make, mode, backend, device):
    first, second = make(12).float(), make(70).float()
    got, want = function(first.to(device), second.to(device), mode).cpu(), exact_iou(first, second, False, mode)
    assert (got - want).abs().max() < 2e-6
    assert torch.equal(got == 0, want == 0) and 0.2 < (want == 0).float().mean() < 0.8


@pytest.mark.parametrize(
    ("first", "second", "want"),
    [
        ([0, 0, 2, 1, 0.8], [0, 0, 1, 1, 0.8], 0.5),
        ([0, 0, 5e-4, 5e-4, 0], [0, 0, 5e-4, 5e-4, 0], 1),
        ([1000, 1000, 1e-5, 1e-5, 0], [0, 0, 8, 8, 0], 0),
        ([0, 0, 4, 0, 8, 4, 4, 4], [5, 2, 6, 2, 6, 3, 5, 3], 1 / 16),
        ([0, 0, 2, 1, 4, 0, 2, 4], [0, 0, 2, 1, 4, 0, 2, 4], 1),
        ([0, 0, -2, 1, 0], [0, 0, 2, 1, 0], 0),
        ([0, 0, -2, -1, 1], [0, 0, 1, 1, 1], 0.5),
        ([0, 0, 1e-8, 1e-8, 0], [0, 0, 1e-8, 1e-8, 0], 0),
        ([0, 0, 1e4, 1e-4, 0], [5e3, 0, 1e4, 1e-4, 0], 1 / 3),
    ],
    ids=["collinear edges", "tiny", "a point far away", "skewed", "concave", "negative", "negatives", "empty", "hair"],
)
def test_worked_values(first, second, want, backend, device):
    function = visops.box_iou_rotated if len(first) == 5 else visops.box_iou_quadri
    got = function(*torch.tensor([[first], [second]], dtype=torch.float32, device=device))
    assert got.item() == pytest.approx(want, rel=1e-6, abs=0)


def test_equal_boxes_give_exactly_one(backend, device):
    boxes = geometry.random_boxes(200).to(device, torch.float32)
    assert (visops.box_iou_rotated(boxes, boxes, aligned=True) == 1).all()


def test_a_quadrilateral_that_crosses_itself_stays_in_range(backend, device):
    overlaps = visops.box_iou_quadri(*torch.rand(2, 40, 8, device=device))
    assert overlaps.min() >= 0 and 0.5 < overlaps.max() <= 1


def test_a_score_column_is_ignored_also_anticlockwise(backend, device):
    first, second = shapes.boxes(5).float(), shapes.boxes(9).float()
    scored = torch.cat([first, torch.full((5, 1), nan)], dim=1)
    got = visops.box_iou_rotated(scored.to(device), second.to(device), clockwise=False)
    flip = torch.tensor([1, 1, 1, 1, -1])
    assert_close(got, exact_iou(first * flip, second * flip, False))


@each_form
@pytest.mark.parametrize("value", [nan, inf, -1e18])
def test_a_shape_that_is_not_finite_gives_nan_and_touches_no_other(name, value, backend, device):
    function, rows = getattr(visops, name), FORMS[name](shapes.boxes(20)).float().to(device)
    want, spoilt = function(rows, rows[:9]), rows.clone()
    spoilt[range(5), range(5)] = value
    want[:5], want[:, :5] = nan, nan
    assert_close(function(spoilt, spoilt[:9]), want, tolerance=0)


@quick_on("counts", [(3, 4500), (4500, 3), (300, 270), (130, 9000)])
def test_many_tiles(counts, guards):
    first, second = (geometry.random_boxes(count, 300, (5, 40)).float() for count in counts)
    first, second = (boxes[boxes[:, 1].argsort()] for boxes in (first, second))
    got = assert_same_bits_at_any_thread_count(lambda: visops.box_iou_rotated(first, second))
    every_pair = first.repeat_interleave(len(second), 0), second.repeat(len(first), 1)
    assert torch.equal(got.flatten(), visops.box_iou_rotated(*every_pair, aligned=True))


@full_on("triton")
def test_the_second_boxes_are_not_narrowed(backend, device):
    first = torch.tensor([[2048, 2048, 4, 4, 0]], dtype=torch.bfloat16, device=device)
    second = torch.tensor([[2049.0, 2048, 4, 4, 0]], device=device)
    for dtype in (torch.float32, torch.float64):
        assert_close(visops.box_iou_rotated(first, second.to(dtype)), [[0.6]])


@full_on("triton")
def test_offsets_past_two_to_the_31(backend, device):
    boxes = shapes.boxes(3).to(device, torch.bfloat16)
    for dim in (0, 1):
        assert_close(visops.box_iou_rotated(boxes, far_apart(boxes, dim)), visops.box_iou_rotated(boxes, boxes))


def test_no_boxes(backend, device):
    none, some = torch.zeros(0, 5, device=device), torch.ones(3, 5, device=device)
    assert visops.box_iou_rotated(none, some).shape == (0, 3) and visops.box_iou_rotated(some, none).shape == (3, 0)
    assert visops.box_iou_rotated(none, none.flatten(), aligned=True).shape == (0,)


def test_solids_against_shapely(backend, device):
    first, second = shapes.solids(9).float(), shapes.solids(30).float()
    footprints = [polygons_of(boxes[:, [0, 1, 3, 4, 6]]) for boxes in (first, second)]
    areas = torch.from_numpy(shapely.area(shapely.intersection(footprints[0][:, None], footprints[1])))
    (top, bottom), (other_top, other_bottom) = ((b[:, 2] + b[:, 5] / 2, b[:, 2] - b[:, 5] / 2) for b in (first, second))
    shared = areas * (top[:, None].minimum(other_top) - bottom[:, None].maximum(other_bottom)).clamp(min=0)
    assert_close(visops.boxes_overlap_bev(first.to(device), second.to(device)), areas)
    want = shared / (first[:, 3:6].prod(1, True) + second[:, 3:6].prod(1) - shared)
    assert_close(visops.boxes_iou3d(first.to(device), second.to(device)), want)


def test_a_volume_that_overflows_gives_nan(backend, device):
    solids = torch.tensor([[[0, 0, 0, 1e13, 1e13, 1e13, 0]], [[1e15, 0, 0, 1, 1, 1, 0]]], device=device)
    assert visops.boxes_iou3d(*solids).isnan().all()


def test_a_corner_just_outside_is_outside(backend, device):
    cubes = torch.tensor([[[0, 0, 0, 1, 1, 1, 0]], [[0.009, 0.009, 0, 1, 1, 1, pi]]], device=device)
    assert visops.boxes_iou3d(*cubes).item() == pytest.approx(0.991**2 / (2 - 0.991**2), rel=1e-5)


@pytest.mark.parametrize(("function", "columns"), [(visops.box_iou_rotated, 5), (visops.boxes_iou3d, 7)])
def test_a_gradient_is_refused(function, columns):
    boxes = torch.ones(2, columns, requires_grad=True)
    with pytest.raises(NotImplementedError, match=f"{function.__name__}: there is no gradient"):
        function(boxes, boxes).sum().backward()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"bboxes1": torch.ones(2, 4)}, ValueError, r"bboxes1 must have shape \(n, 5 or more\), got \(2, 4\)"),
        ({"bboxes2": torch.ones(5)}, ValueError, r"bboxes2 must have shape \(n, 5 or more\), got \(5,\)"),
        ({"bboxes2": torch.ones(3, 5).long()}, TypeError, "bboxes2 must be .* got torch.int64"),
        ({"bboxes2": [[1.0] * 5]}, TypeError, "bboxes2 must be a tensor, got list"),
        ({"aligned": True}, ValueError, "as many on both sides, got 2 and 3"),
        ({"mode": "giou"}, ValueError, "mode must be 'iou' or 'iof', got 'giou'"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=f"^box_iou_rotated: .*{message}"):
        visops.box_iou_rotated(**{"bboxes1": torch.ones(2, 5), "bboxes2": torch.ones(3, 5)} | change)
