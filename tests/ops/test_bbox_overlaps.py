from math import inf, nan

import pytest
import torch
import torchvision

import visops

from ..contract.cases import assert_close, random_rois
from ..tiers import quick_on


@quick_on("counts", [(140, 1100), (1000, 1100)])
def test_against_torchvision(counts, backend):
    first, second = (random_rois(count, 1, 50, 50)[:, 1:].float().requires_grad_() for count in counts)
    got, want = visops.bbox_overlaps(first, second), torchvision.ops.box_iou(first, second)
    assert_close(got, want)
    for ours, theirs in zip(
        *(torch.autograd.grad(iou.square().sum(), (first, second)) for iou in (got, want)), strict=True
    ):
        assert_close(ours, theirs)


def test_degenerate_boxes(backend):
    first = torch.tensor([[3, 0, 0, 1], [1, 1, 1, 1], [nan, 0, 1, 1], [0, 0, inf, 1]], requires_grad=True)
    second = torch.tensor([[0.0, 0, 1, 1], [2, 2, 2, 2]], requires_grad=True)
    overlaps = visops.bbox_overlaps(first, second)
    overlaps.sum().backward()
    assert_close(overlaps, [[0, 0], [0, nan], [nan, nan], [nan, nan]])
    assert not first.grad.any() and not second.grad.any()


def test_half_precision_areas_do_not_overflow(backend):
    boxes = torch.tensor([[0, 0, 512, 512], [0, 0, 512, 256]], dtype=torch.float16)
    assert visops.bbox_overlaps(boxes[:1], boxes).tolist() == [[1, 0.5]]


def test_no_boxes(backend):
    assert visops.bbox_overlaps(torch.tensor([]), torch.ones(3, 4)).shape == (0, 3)
    assert visops.bbox_overlaps(torch.ones(0, 4), torch.tensor([]), aligned=True).shape == (0,)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"^bbox_overlaps: offset must be 0 or 1, got 2"):
        visops.bbox_overlaps(torch.ones(1, 4), torch.ones(1, 4), offset=2)
    with pytest.raises(ValueError, match=r"^bbox_overlaps: bboxes2 must have shape \(n, 4\), got \(1, 5\)"):
        visops.bbox_overlaps(torch.ones(1, 4), torch.ones(1, 5))
