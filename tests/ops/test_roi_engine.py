"""The CPU engine of the RoI operators: a sampling that is not separable, and the paths that only large calls take."""

import math
from functools import partial

import pytest
import torch

import visops
from visops._engines.roi.cpu import writing
from visops._engines.roi.cpu.align import neighbours
from visops._engines.roi.cpu.backward import pool_backward
from visops._engines.roi.cpu.boxes import Level, scene_of
from visops._engines.roi.cpu.forward import pool
from visops._engines.roi.cpu.taps import PAIRED, Sampling, set_tap
from visops._runtime.cpu.language import inline

from ..contract.cases import assert_all_close, assert_close, assert_same_bits_at_any_thread_count, random_rois
from ..tiers import quick_on
from . import support

LAYOUTS = pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"]
)
POOLINGS = {
    "average": partial(visops.roi_align, sampling_ratio=2),
    "max": partial(visops.roi_align, pool_mode="max"),
    "roi_pool": visops.roi_pool,
    "prroi_pool": visops.prroi_pool,
}


@inline
def _turned_centres(rows, columns, rois, row, scale, bins):
    """One bilinear sample at the centre of each bin of an ``(image, x, y, width, height, angle)`` box."""
    real, cos, sin = type(scale), math.cos(rois[row, 5]), math.sin(rois[row, 5])
    for number in range(rows.lists):
        across = rois[row, 3] * ((number % bins[1] + 0.5) / bins[1] - 0.5)
        down = rois[row, 4] * ((number // bins[1] + 0.5) / bins[0] - 0.5)
        left, right, dx = neighbours(real(rois[row, 1] + across * cos - down * sin) * scale, columns.length)
        top, bottom, dy = neighbours(real(rois[row, 2] + across * sin + down * cos) * scale, rows.length)
        for corner in range(4):
            set_tap(rows, 4 * number + corner, bottom if corner & 2 else top, dy if corner & 2 else 1 - dy)
            set_tap(columns, 4 * number + corner, right if corner & 1 else left, dx if corner & 1 else 1 - dx)
        rows.starts[number] = columns.starts[number] = 4 * number
    rows.starts[rows.lists] = columns.starts[columns.lists] = 4 * rows.lists


def _by_grid_sample(features, rois, bins):
    down, across = torch.meshgrid([(torch.arange(side) + 0.5).double() / side - 0.5 for side in bins], indexing="ij")
    x, y, width, height, angle = rois.T[1:, :, None, None]
    across, down = across * width, down * height
    x, y = x + across * angle.cos() - down * angle.sin(), y + across * angle.sin() + down * angle.cos()
    grid = torch.stack([x / (features.shape[3] - 1), y / (features.shape[2] - 1)], dim=3) * 2 - 1
    return torch.nn.functional.grid_sample(features[rois[:, 0].long()], grid, "bilinear", "border", True)


@LAYOUTS
@pytest.mark.parametrize("count", [2, 150], ids=["windows", "ring"])
@quick_on("channels", [19, 3])
def test_a_sampling_that_is_not_separable(channels, count, layout, guards):
    features, bins = torch.randn(2, channels, 60, 45, dtype=torch.float64).contiguous(memory_format=layout), (20, 3)
    rois = torch.rand(count, 6, dtype=torch.float64) * torch.tensor([2, 45, 60, 12, 12, 7])
    want = _by_grid_sample(features.requires_grad_(), rois, bins)
    grad, sampling = torch.randn_like(want), Sampling(_turned_centres, bins, PAIRED)

    def scene(tensor):
        return scene_of((Level(tensor, 1.0),), rois)._replace(anchor=(1, 2))

    def run():
        output, gradient = guards.around(want.detach() * 0), guards.around(features.detach())
        pool("turned", output, scene(features.detach()), sampling)
        pool_backward("turned", grad, scene(gradient), sampling)
        return output, gradient

    output, gradient = assert_same_bits_at_any_thread_count(run)
    assert_close(output, want, tolerance=1e-6)
    assert_close(gradient, torch.autograd.grad(want, features, grad)[0], tolerance=1e-6)


def _assert_right_at_any_thread_count(call, features, rois):
    run = partial(
        support.gradients, lambda input, rois: call(input, rois), {"input": features, "rois": rois}, ["input"]
    )
    got = assert_same_bits_at_any_thread_count(run)
    with visops.backend("reference"):
        assert_all_close(got, run(), None if features.itemsize == 2 else support.sampling_tolerance(features))


@LAYOUTS
@quick_on("kind", [(torch.float32, 64), (torch.float32, 83), (torch.bfloat16, 96)], ids=str)
@pytest.mark.parametrize("name", POOLINGS)
def test_streamed_outputs_and_gradients(name, kind, layout, guards):
    dtype, channels = kind
    features = torch.randn(2, channels, 105, 107).to(dtype, memory_format=layout)
    # Eighths of a pixel are exact, so that rounding changes no winner.
    corners = torch.rand(460, 2) * 100 - 2
    rois = (
        torch.cat([torch.randint(2, (460, 1)), corners, corners + 14 * torch.randint(2, (460, 2))], 1).mul(8).round()
        / 8
    )
    assert min(features.nbytes, 460 * channels * 49 * dtype.itemsize) >= writing.STREAMED_BYTES
    _assert_right_at_any_thread_count(partial(POOLINGS[name], output_size=7), features, rois)


@LAYOUTS
@pytest.mark.parametrize("name", ["prroi_pool", "roi_pool"])
def test_more_taps_than_a_table_holds(name, layout, guards):
    """One box is too long for any table so far, and together they fill the largest several times."""
    features, rois = torch.randn(1, 40, 6, 5000).contiguous(memory_format=layout), random_rois(24, 1, 6, 5000)
    rois[7, 1:] = torch.tensor([0, 0, 5000, 6])
    _assert_right_at_any_thread_count(partial(POOLINGS[name], output_size=2), features, rois)


@LAYOUTS
def test_more_bins_than_a_tile_holds(layout, guards):
    features = torch.randn(1, 17, 30, 40).contiguous(memory_format=layout)
    _assert_right_at_any_thread_count(
        partial(POOLINGS["average"], output_size=(150, 130)), features, random_rois(2, 1, 30, 40)
    )
