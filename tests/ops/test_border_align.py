import itertools
import math
from math import inf, nan

import pytest
import torch

import visops

from ..contract.cases import assert_close
from ..contract.families.border_align import border_boxes
from .support import assert_values, gradients

BOX = [1.0, 0, 3, 2]


def sample(plane, y, x):
    height, width = plane.shape
    if not (-1 <= y <= height and -1 <= x <= width):
        return 0.0
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    pixels = itertools.product({math.floor(y), math.ceil(y)}, {math.floor(x), math.ceil(x)})
    return sum(float(plane[i, j]) * (1 - abs(y - i)) * (1 - abs(x - j)) for i, j in pixels)


def _by_brute_force(features, boxes, steps):
    output = features.new_empty(len(features), features.shape[1] // 4, boxes.shape[1], 4)
    for n, c, k, border in itertools.product(*map(range, output.shape)):
        x1, y1, x2, y2 = boxes[n, k].tolist()
        y, x, to_y, to_x = [(y1, x1, y1, x2), (y1, x1, y2, x1), (y2, x2, y2, x1), (y2, x2, y1, x2)][border]
        points = [(y + (to_y - y) * m / max(steps, 1), x + (to_x - x) * m / max(steps, 1)) for m in range(steps + 1)]
        output[n, c, k, border] = max(sample(features[n, border * output.shape[1] + c], *point) for point in points)
    return output


def _run(features, boxes, steps=2):
    inputs = {"input": features, "boxes": torch.as_tensor(boxes), "pool_size": steps}
    return gradients(visops.border_align, inputs, ["input"], restride=lambda grad: torch.full_like(grad, 1.0)).values()


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_against_brute_force(steps, backend):
    features, boxes = torch.randn(2, 8, 5, 6, dtype=torch.float64), border_boxes(2, 9, 5, 6)
    boxes[:, 0] = boxes[:, 0, [2, 3, 0, 1]]
    output, grad = _run(features, boxes, steps)
    assert_close(output, _by_brute_force(features, boxes, steps))
    assert_close((grad * features).sum(), output.sum())


def test_the_first_of_equal_samples_wins(backend):
    _, grad = _run(torch.ones(1, 4, 3, 4), [[BOX]])
    assert grad[0].nonzero().tolist() == [[0, 0, 1], [1, 0, 1], [2, 2, 3], [3, 2, 3]]


def test_a_winner_outside_the_map_adds_nothing_even_to_an_infinite_gradient(backend):
    features = torch.full((1, 4, 3, 4), -1.0, requires_grad=True)
    output = visops.border_align(features, torch.tensor([[[-5.0, -5, 9, 9]]]), 2)
    assert_values(output, [0] * 4)
    assert not torch.autograd.grad(output, features, torch.full_like(output, inf))[0].any()


def test_nan_features_reach_only_the_borders_that_weigh_them(backend):
    features = torch.ones(1, 4, 3, 4)
    features[0, :, 0, 2], features[0, 0, 0, 1] = nan, inf
    assert_values(visops.border_align(features, torch.tensor([[BOX]]), 2), [nan, 1, 1, 1])


def test_a_box_that_is_not_finite_gives_nan_and_no_gradient(backend):
    features = torch.randn(1, 4, 3, 4)
    output, grad = _run(features, [[BOX, [nan, 0, 1, 1], [0, 0, 1, inf], [-3e38, -3e38, 3e38, 3e38]]])
    want, want_grad = _run(features, [[BOX]])
    assert output[:, :, 1:3].isnan().all() and not output[:, :, 3].any()
    assert_close(output[:, :, :1], want)
    assert_close(grad, want_grad)


@pytest.mark.parametrize("sizes", [(0, 4, 2), (2, 0, 2), (2, 4, 0)], ids=str)
def test_nothing_to_pool(sizes, backend):
    batch, channels, count = sizes
    output, grad = _run(torch.ones(batch, channels, 3, 3), torch.ones(batch, count, 4))
    assert output.shape == (batch, channels // 4, count, 4) and not grad.any()


def test_boxes_may_be_integers_and_are_never_narrowed(backend):
    features, boxes = torch.randn(1, 4, 2, 4200).bfloat16(), torch.tensor([[[4097, 0, 4102, 1]]])
    assert_close(visops.border_align(features, boxes, 3), _by_brute_force(features.double(), boxes, 3))


def test_the_boxes_get_no_gradient():
    features, boxes = torch.randn(1, 4, 3, 4, requires_grad=True), torch.tensor([[BOX]], requires_grad=True)
    visops.BorderAlign(2)(features, boxes).sum().backward()
    assert boxes.grad is None and features.grad.any()


def test_the_module_has_mmcvs_repr():
    assert repr(visops.BorderAlign(10)) == "BorderAlign(pool_size=10)"


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"input": torch.ones(1, 6, 3, 3)}, ValueError, "a multiple of 4, got 6"),
        ({"input": torch.ones(1, 4, 0, 3)}, ValueError, "at least one pixel, got 0x3"),
        ({"input": torch.ones(1, 4, 3, 3).long()}, TypeError, "input must be .* got torch.int64"),
        ({"boxes": torch.ones(2, 1, 4)}, ValueError, r"boxes must have shape \(1, K, 4\), got \(2, 1, 4\)"),
        ({"boxes": [BOX]}, TypeError, "boxes must be a tensor, got list"),
        ({"pool_size": -1}, ValueError, r"pool_size must be in \[0, 1024\], got -1"),
        ({"pool_size": 1025}, ValueError, r"pool_size must be in \[0, 1024\], got 1025"),
        ({"pool_size": 2.5}, TypeError, "pool_size must be an integer, got 2.5"),
    ],
)
def test_errors(change, error, message):
    with pytest.raises(error, match=f"^border_align: .*{message}"):
        visops.border_align(**{"input": torch.ones(1, 4, 3, 3), "boxes": torch.ones(1, 1, 4), "pool_size": 2} | change)
