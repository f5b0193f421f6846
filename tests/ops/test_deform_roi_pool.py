import itertools
from functools import partial
from math import inf, nan

import pytest
import torch
import torchvision

import visops

from ..contract.cases import assert_close, random_rois
from ..tiers import full_on
from .support import assert_values, boxes, gradients


@full_on("triton")
@pytest.mark.parametrize("ratio", [0, 2])
def test_each_bin_is_torchvisions_of_a_moved_box(ratio, backend, device):
    features, rois = torch.randn(2, 3, 9, 11, dtype=torch.float64), random_rois(6, 2, 9, 11, 0.5)
    offset = torch.randn(6, 2, 2, 3, dtype=torch.float64)
    got = visops.deform_roi_pool(features.to(device), rois.to(device), offset.to(device), (2, 3), 0.5, ratio, 0.25)
    for i, j in itertools.product(range(2), range(3)):
        move = 0.25 * (rois[:, 3:] - rois[:, 1:3]) * offset[:, :, i, j]
        moved = rois + torch.cat([0 * move[:, :1], move, move], dim=1)
        assert_close(got[:, :, i, j], torchvision.ops.roi_align(features, moved, (2, 3), 0.5, ratio, True)[:, :, i, j])


def _offset_gradient(plane, box, device, offset=(0.0, 0.0)):
    inputs = {
        "input": torch.tensor([[plane]]).float(),
        "rois": boxes([0, *box]),
        "offset": torch.tensor(offset).view(1, 2, 1, 1),
    }
    inputs = {name: tensor.to(device) for name, tensor in inputs.items()}
    return gradients(visops.DeformRoIPool(1, 1, 1, 1), inputs, ["offset"], restride=torch.ones_like)["grad offset 0"]


@pytest.mark.parametrize(
    ("plane", "box", "want"),
    [
        ([[0, 1], [0, 3]], (0.5, -0.5, 1.5, 0.5), [1, 0]),
        ([[0, 1], [0, 1]], (0.5, 1.25, 1.5, 2.25), [1, 0]),
        ([[0, 1, 5], [2, 4, 5], [0, 9, 0]], (1, 1, 2, 2), [1, 5]),
        ([[0, 1], [2, 4]], (5, 0.5, 6, 1.5), [0, 0]),
    ],
    ids=["above the map", "below it", "on a pixel", "outside"],
)
def test_the_offsets_gradient_at_the_border_and_at_kinks(plane, box, want, backend, device):
    assert_values(_offset_gradient(plane, box, device), want)


@pytest.mark.parametrize("value", [nan, inf])
def test_an_offset_that_is_not_finite_spoils_only_its_own_bin(value, backend, device):
    inputs = {"input": torch.ones(1, 2, 4, 4), "rois": boxes([0, 1, 1, 3, 3]), "offset": torch.zeros(1, 2, 1, 2)}
    inputs["offset"][0, 1, 0, 0] = value
    inputs = {name: tensor.to(device) for name, tensor in inputs.items()}
    output, grad_map, grad_offset = gradients(
        visops.DeformRoIPool((1, 2)), inputs, ["input", "offset"], restride=torch.ones_like
    ).values()
    assert_values(output, [nan, 1] * 2)
    assert grad_map.sum().item() == pytest.approx(2) and not grad_offset.any()


def test_new_packs_pool_as_roi_align_does():
    features, rois = torch.randn(2, 3, 9, 11), random_rois(4, 2, 9, 11).float()
    assert_close(visops.DeformRoIPoolPack(2, 3, 8)(features, rois), visops.roi_align(features, rois, 2))
    assert_close(visops.ModulatedDeformRoIPoolPack(2, 3, 8)(features, rois), visops.roi_align(features, rois, 2) / 2)
    assert visops.ModulatedDeformRoIPoolPack(2, 3, 8)(features, rois[:0]).shape == (0, 3, 2, 2)
    with pytest.raises(ValueError, match=r"DeformRoIPoolPack: input must have shape \(N, 4, H, W\)"):
        visops.DeformRoIPoolPack(2, 4, 8)(features, rois)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"offset": torch.zeros(1, 2, 3, 2)}, ValueError, r"offset must have shape \(1, 2, 2, 3\), got \(1, 2, 3, 2\)"),
        ({"offset": torch.zeros(1, 2, 2, 3).long()}, TypeError, "offset must be float32"),
        ({"gamma": nan}, ValueError, "gamma must be finite"),
        ({"sampling_ratio": 1025}, ValueError, "sampling_ratio must be at most 1024"),
    ],
)
def test_bad_arguments(change, error, message):
    pool = partial(
        visops.deform_roi_pool, torch.ones(1, 1, 4, 4), boxes([0, 0, 0, 3, 3]), offset=None, output_size=(2, 3)
    )
    with pytest.raises(error, match=f"deform_roi_pool: {message}"):
        pool(**change)


def test_without_channels_the_offsets_gradient_is_zero(backend, device):
    offset = torch.ones(1, 2, 2, 2, device=device, requires_grad=True)
    features, rois = torch.zeros(1, 0, 4, 4, device=device), torch.tensor([[0.0, 0, 0, 3, 3]], device=device)
    visops.deform_roi_pool(features, rois, offset, 2).sum().backward()
    assert torch.equal(offset.grad, torch.zeros_like(offset))
