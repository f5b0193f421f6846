from math import inf, nan, pi

import pytest
import torch

import visops

from ..contract import shapes
from ..contract.cases import assert_close
from . import geometry
from .geometry import exact_iou, troubled_pairs


def _with_gradients(first, second, device):
    leaves = [torch.as_tensor(boxes).to(device).requires_grad_() for boxes in (first, second)]
    iou = (visops.diff_iou_rotated_2d if leaves[0].shape[-1] == 5 else visops.diff_iou_rotated_3d)(*leaves)
    return [result.detach().cpu() for result in (iou, *torch.autograd.grad(iou.sum(), leaves))]


@pytest.mark.parametrize("scene", geometry.SCENES)
def test_against_shapely_where_edges_nearly_coincide(scene, backend, device):
    first, second = (boxes.float() for boxes in troubled_pairs(scene, 30))
    iou, *gradients = _with_gradients(first, second, device)
    assert (iou - exact_iou(first, second)).abs().max() < (1e-4 if scene == "slivers" else 5e-6)
    # Moving an edge by the shortest side can change the IoU by no more than about all of it.
    shortest = torch.cat([first[:, 2:4], second[:, 2:4]], dim=1).amin(1, True)
    assert all((gradient[:, :4] * shortest).abs().max() < 3 for gradient in gradients)


def test_gradients_against_shapely_s_finite_differences(backend, device):
    pair = [shapes.boxes(40), shapes.boxes(40)]
    for number, got in enumerate(_with_gradients(*(boxes.float() for boxes in pair), device)[1:]):
        steps, other = 1e-4 * torch.eye(5), pair[1 - number]
        slopes = [
            (exact_iou(pair[number] + step, other) - exact_iou(pair[number] - step, other)) / 2e-4 for step in steps
        ]
        assert_close(got, torch.stack(slopes, dim=1), tolerance=1e-3)


@pytest.mark.parametrize("make", [shapes.boxes, shapes.solids])
def test_equal_boxes_give_one_and_no_gradient(make, backend, device):
    boxes = make(100).float()
    iou, *gradients = _with_gradients(boxes, boxes.clone(), device)
    assert (iou == 1).all() and torch.stack(gradients).abs().max() < 1e-7


@pytest.mark.parametrize(
    ("first", "second", "want"),
    [
        ([0, 0, 2, 2, 0], [0, 0, 1, 1, pi / 4], 0.25),
        ([0, 0, 4, 4, 0], [-1, 0, 2, 4, 0], 0.5),
        ([10, 10, 2, 1, 1.2], [10, 10, 2, 1, 1.2], 1),
        ([1e4, 1e4, 4, 4, 0.3], [10001, 1e4, 4, 4, 0], 0.559),
        ([0, 0, 1e-9, 1e-9, 0], [0, 0, 2e-9, 1e-9, 0], 0.5),
    ],
)
def test_worked_values(first, second, want, backend, device):
    boxes = torch.tensor([[[first]], [[second]]], dtype=torch.float32, device=device)
    assert visops.diff_iou_rotated_2d(*boxes).item() == pytest.approx(want, abs=5e-4)


def test_pairs_without_a_gradient(backend, device):
    first = [[0, 0, 2, 2, 0], [0, 0, 0, 2, 0], [0, 0, 0, 0, 0], [nan, 0, 2, 2, 0], [0, 0, 2, 2, inf]]
    second = [[9, 0, 2, 2, 1], [0, 0, 2, 2, 1], [9, 9, 0, 1, 0], [0, 0, 2, 2, 1], [0, 0, 2, 2, 1.0]]
    iou, *gradients = _with_gradients(first, second, device)
    assert_close(iou, [0, 0, nan, nan, nan])
    assert not torch.stack(gradients).any()


def test_two_negative_sides_act_as_their_lengths(backend, device):
    first, second, signs = shapes.boxes(9).float(), shapes.boxes(9).float(), torch.tensor([1, 1, -1, -1, 1])
    want, got = _with_gradients(first.clone(), second, device), _with_gradients(first * signs, second, device)
    assert_close(got[0], want[0])
    assert_close(got[1], want[1] * signs)


def test_any_leading_dimensions_and_no_boxes(backend, device):
    for shape in ((), (3,), (2, 0), (2, 1, 3)):
        iou, gradient, _ = _with_gradients(torch.ones(*shape, 7), torch.ones(*shape, 7), device)
        assert (iou.shape, gradient.shape) == (shape, (*shape, 7))


def test_a_second_derivative_is_refused():
    boxes = shapes.boxes(3).requires_grad_()
    (gradient,) = torch.autograd.grad(visops.diff_iou_rotated_2d(boxes, boxes.flip(0)).sum(), boxes, create_graph=True)
    with pytest.raises(NotImplementedError, match="no gradient"):
        gradient.sum().backward()


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"^diff_iou_rotated_2d: box2 must have shape \(1, 2, 5\), got \(1, 3, 5\)"):
        visops.diff_iou_rotated_2d(torch.ones(1, 2, 5), torch.ones(1, 3, 5))
    with pytest.raises(ValueError, match=r"^diff_iou_rotated_3d: box3d1 must have shape \(1, 2, 7\), got \(1, 2, 5\)"):
        visops.diff_iou_rotated_3d(torch.ones(1, 2, 5), torch.ones(1, 2, 5))
