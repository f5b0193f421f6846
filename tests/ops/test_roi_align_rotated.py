from functools import partial
from math import inf, nan, pi

import pytest
import torch

import visops

from ..contract import shapes
from ..contract.cases import (
    assert_all_close,
    assert_close,
    assert_same_bits_at_any_thread_count,
    deterministic_algorithms,
    random_rois,
)
from ..guards import far_apart
from ..tiers import full_on, quick_on
from .support import gradients

LAYOUTS = pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"]
)
POOLINGS = {
    "roi_align_rotated": lambda input, rois: visops.roi_align_rotated(input, rois, 2, 1),
    "riroi_align_rotated": lambda input, rois: visops.riroi_align_rotated(input, rois, 2, 1, 0, 3),
}
each_pooling = pytest.mark.parametrize("name", POOLINGS)
GOOD = [[0, 3, 3, 5, 4, 0.4], [1, 5, 2, 6, 3, -2]]


def _both_passes(call, features, rois):
    return gradients(call, {"input": features, "rois": torch.as_tensor(rois, device=features.device)}, ["input"])


def _by_grid_sample(input, rois, bins, ratio):
    """Every sample of each box, however many there are."""
    crops, last = [], torch.tensor([input.shape[3] - 1, input.shape[2] - 1])
    for image, x, y, w, h, angle in rois:
        counts = [ratio or int((side / count).ceil()) for side, count in zip((h, w), bins, strict=True)]
        v, u = (
            (torch.arange(n * count).double() + 0.5) / (n * count) - 0.5 for n, count in zip(counts, bins, strict=True)
        )
        u, v = u * w, v[:, None] * h
        grid = torch.stack([x + u * angle.cos() - v * angle.sin(), y + u * angle.sin() + v * angle.cos()], dim=2) - 0.5
        samples = torch.nn.functional.grid_sample(
            input[int(image), None], grid[None] / last * 2 - 1, "bilinear", "border", True
        )
        crops.append(torch.nn.functional.avg_pool2d(samples * ((grid >= -1) & (grid <= last + 1)).all(2), counts))
    return torch.cat(crops)


@pytest.mark.parametrize(("clockwise", "want"), [(False, [[9, 5], [10, 6]]), (True, [[6, 10], [5, 9]])])
def test_a_quarter_turn(clockwise, want, backend, device):
    features = torch.arange(16.0, device=device).view(1, 1, 4, 4)
    rois = torch.tensor([[0, 2, 2, 2, 2, pi / 2]], device=device)
    assert_close(visops.roi_align_rotated(features, rois, 2, 1, 1, clockwise=clockwise)[0, 0], want)


@full_on("triton")
@pytest.mark.parametrize("ratio", [0, 2])
def test_without_an_angle_it_is_roi_align(ratio, backend, device):
    features, rois = torch.randn(2, 3, 9, 11, device=device), random_rois(9, 2, 9, 11).float().to(device)
    assert_close(
        visops.roi_align_rotated(features, shapes.unturned(rois), (2, 3), 1, ratio),
        visops.roi_align(features, rois, (2, 3), 1, ratio),
    )


@LAYOUTS
@pytest.mark.parametrize("count", [2, 150], ids=["windows", "ring"])
@quick_on("channels", [19, 3, 70])
def test_against_grid_sample_at_any_thread_count(channels, count, layout, guards):
    features = torch.randn(2, channels, 60, 45).contiguous(memory_format=layout)
    rois = torch.rand(count, 6) * torch.tensor([2, 45, 60, 12, 12, 7])
    call = partial(visops.roi_align_rotated, output_size=(20, 3), spatial_scale=1, sampling_ratio=2, clockwise=True)
    got = assert_same_bits_at_any_thread_count(lambda: _both_passes(call, features, rois))
    assert_all_close(
        got, _both_passes(partial(_by_grid_sample, bins=(20, 3), ratio=2), features.double(), rois.double())
    )


@full_on("triton")
@pytest.mark.parametrize("size", [(5, 6), (2, 60)], ids=str)
def test_boxes_far_larger_than_the_map_lose_no_sample(size, backend, device):
    features = torch.randn(1, 2, *size)
    rois = torch.tensor(
        [[0, 3, 2, 301.3, 202.7, 0.7], [0, 90.2, 40.1, 250.4, 9.3, 0.42], [0, -60.3, 1.2, 331.7, 2.1, 0]]
    )
    call = partial(visops.roi_align_rotated, output_size=(2, 3), spatial_scale=1, clockwise=True)
    for roi in rois[:, None]:
        want = _both_passes(partial(_by_grid_sample, bins=(2, 3), ratio=0), features.double(), roi.double())
        assert_all_close(_both_passes(call, features.to(device), roi), want, 1e-4)


@full_on("triton")
@each_pooling
def test_huge_and_distant_boxes_cost_no_more_than_the_map(name, backend, device, guards):
    rois = [[0, 0, 0, side, side, 0.5] for side in (1e4, 1e9, 3e38)] + [
        [1, 1e9, 1e9, 1e9, 5, 1],
        [1, -3e38, 0, 1e38, 1e-30, 1e30],
    ]
    output, gradient = _both_passes(POOLINGS[name], guards.around(torch.ones(2, 3, 7, 9, device=device)), rois).values()
    assert (
        output[0].sum() == pytest.approx(3 * 4 * 80 / 1e8, rel=0.05)
        and not output[3:].any()
        and gradient.isfinite().all()
    )


@each_pooling
def test_a_box_that_is_not_finite_gives_nan_and_no_gradient(name, backend, device, guards):
    bad = [[0, nan, 0, 2, 2, 0], [1, 3, 3, inf, 2, 0], [0, 3, 3, 2, 2, nan], [1, 3, 3, 2, 2, -inf]]
    bad += [[2, 3, 3, 2, 2, 0], [-1, 3, 3, 2, 2, 0]] * (backend == "triton")
    features = guards.around(torch.randn(2, 3, 7, 9, device=device)).requires_grad_()
    want, got = (POOLINGS[name](features, torch.tensor(rois, device=device)) for rois in (GOOD, GOOD + bad))
    assert got[2:].isnan().all()
    assert_close(got[:2], want)
    assert_close(*(torch.autograd.grad(output, features, output.detach())[0] for output in (got, want)))


@each_pooling
@pytest.mark.parametrize("backend", ["reference", "numba"], indirect=True)
def test_an_image_out_of_range_raises_on_the_cpu(name, backend):
    with pytest.raises(IndexError, match=rf"^{name}: row 1 of rois must name an image in \[0, 1\), got 1"):
        POOLINGS[name](torch.ones(1, 3, 7, 9), torch.tensor(GOOD))


def test_negative_sides_and_a_nan_that_no_sample_reads(backend, device):
    features = torch.arange(16.0, device=device).view(1, 1, 4, 4)
    features[0, 0, 0, 0] = nan
    rois = torch.tensor([[0, 50, 50, 2, 2, 0], [0, 3, 3, -2, 2, 0.0]], device=device)
    assert not visops.roi_align_rotated(features, rois, 2, 1).any()
    assert_close(visops.roi_align_rotated(features, rois, 2, 1, 1)[:, 0], [[[0, 0], [0, 0]], [[11, 10], [15, 14]]])


@each_pooling
def test_a_list_of_boxes_and_no_boxes(name, backend, device):
    features, rois = torch.randn(2, 3, 7, 9, device=device), torch.tensor(GOOD, device=device)
    assert_close(POOLINGS[name](features, [rois[:1, 1:], rois[1:, 1:]]), POOLINGS[name](features, rois))
    output, gradient = _both_passes(POOLINGS[name], features, rois[:0]).values()
    assert output.shape == (0, 3, 2, 2) and torch.equal(gradient, torch.zeros_like(features))


@full_on("triton")
@each_pooling
def test_boxes_are_never_narrowed_and_offsets_may_pass_two_to_the_31(name, backend, device):
    features = torch.randn(2, 3, 3, 4200).to(device, torch.bfloat16)
    rois = torch.tensor([[1, 4099.3, 1.5, 4.4, 2, 0.2]], device=device)
    assert_close(POOLINGS[name](far_apart(features, 0), rois), POOLINGS[name](features.float(), rois))


@LAYOUTS
@pytest.mark.parametrize("kernels", ["triton"], indirect=True)
def test_the_ordered_gradient(layout, kernels, device, guards):
    features = torch.randn(2, 3, 7, 9, device=device).contiguous(memory_format=layout)
    rois = [*GOOD, [0, 3, 3, 2, 2, nan], [0, 9, -1, 7, 5, 0], [1, 40, 3, 2, 2, 1]]
    with deterministic_algorithms():
        got = _both_passes(POOLINGS["roi_align_rotated"], features, rois)
    with visops.backend("reference"):
        assert_all_close(got, _both_passes(POOLINGS["roi_align_rotated"], features, rois))


def test_too_many_samples_are_refused():
    features, rois = torch.ones(2, 1, 4, 4), torch.tensor(GOOD)
    with pytest.raises(
        ValueError, match=r"^roi_align_rotated: a box may have at most 1048576 samples, got 147x147 in each of 7x7"
    ):
        visops.roi_align_rotated(features, rois, 7, 1, 147)
    with pytest.raises(ValueError, match=r"^roi_align_rotated: rois must have shape \(K, 6\), got \(2, 5\)"):
        visops.roi_align_rotated(features, rois[:, :5], 7, 1)
