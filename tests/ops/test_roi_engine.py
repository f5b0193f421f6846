"""The CPU engine of the RoI operators: the paths that only large calls take."""

from functools import partial

import pytest
import torch

import visops
from visops._engines.roi.cpu import writing

from ..contract.cases import assert_all_close, assert_same_bits_at_any_thread_count, random_rois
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
