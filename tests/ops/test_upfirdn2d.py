from functools import partial
from math import nan

import numpy as np
import pytest
import torch
from scipy import signal

import visops

from ..contract.cases import assert_all_close, assert_close, assert_same_bits_at_any_thread_count
from ..tiers import full_on, quick_on
from .support import assert_values, gradients

LAYOUTS = [torch.contiguous_format, torch.channels_last]


@full_on("triton")
@pytest.mark.parametrize(("up", "down"), [(1, 1), (2, 1), (1, 2), (3, 2), (2, 2), (7, 5)])
def test_against_scipy(up, down, backend, device):
    features, taps = torch.randn(2, 3, 6, 11, dtype=torch.float64), torch.randn(5, dtype=torch.float64)
    want = signal.upfirdn(taps, signal.upfirdn(taps, features, up, down, axis=2), up, down, axis=3)
    for filter in (taps, taps.outer(taps)):
        assert_close(visops.upfirdn2d(features.to(device), filter.to(device), up, down, (4, 5 - up) * 2), want)


@pytest.mark.parametrize("layout", LAYOUTS, ids=["nchw", "channels_last"])
@quick_on("shape", [(1, 3, 90, 2100), (1, 40, 60, 230), (1, 128, 70, 65)], (1, 3, 90, 2100), (1, 40, 60, 230))
@pytest.mark.parametrize(
    ("taps", "up", "down"), [((4, 4), 1, 1), ((3, 4), 2, 1), ((12,), 2, 1), ((6,), 1, 2), ((4, 5), 3, 2)], ids=str
)
def test_a_map_of_several_tiles_and_bands(taps, up, down, shape, layout, guards):
    call = partial(visops.upfirdn2d, filter=torch.randn(taps), up=up, down=down, padding=(3, 1))
    run = partial(gradients, call, {"input": torch.randn(shape).contiguous(memory_format=layout)}, ["input"])
    got = assert_same_bits_at_any_thread_count(run, (1, 5))
    with visops.backend("reference"):
        assert_all_close(got, run())


def test_pairs_are_x_then_y_and_the_filter_is_reversed(backend, device):
    one, filter = torch.ones(1, 1, 1, 1, device=device), torch.tensor([[1.0, 2, 3]], device=device)
    assert visops.upfirdn2d(one, filter, (2, 1), padding=(2, 0)).tolist() == [[[[1, 2, 3, 0]]]]
    assert visops.upfirdn2d(one, filter, padding=(2, 0), flip_filter=True).tolist() == [[[[3, 2, 1]]]]
    assert visops.upfirdn2d(one, None, (1, 2), padding=(0, 0, 1, 0)).tolist() == [[[[0], [1], [0]]]]


def test_a_negative_gain_with_a_separable_filter(backend, device):
    assert_values(visops.upfirdn2d(torch.ones(1, 1, 2, 2, device=device), torch.ones(2, device=device), gain=-1), [-4])


def test_a_crop_may_pass_the_whole_map(backend, device):
    assert_values(visops.upfirdn2d(torch.ones(1, 1, 1, 3, device=device), None, padding=(-50, 49, 0, 0)), [0, 0])


@pytest.mark.parametrize("taps", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("factor", [2, 3, (1, 2)], ids=str)
def test_the_relatives_give_their_sizes_and_keep_a_constant(taps, factor):
    (x, y), ones = np.broadcast_to(factor, 2), torch.ones(1, 2, 24, 18)
    box = torch.ones(6 * taps) / (6 * taps) if taps < 3 else torch.ones(taps) / taps
    assert visops.filter2d(ones, box).shape == ones.shape
    assert visops.upsample2d(ones, box, factor).shape == (1, 2, 24 * y, 18 * x)
    assert visops.downsample2d(ones, box, factor).shape == (1, 2, 24 // y, 18 // x)
    assert visops.downsample2d(ones, box, factor)[0, 0, 12 // y, 9 // x].item() == pytest.approx(1)


def test_a_box_filter_downsamples_as_average_pooling_does():
    features = torch.randn(2, 3, 6, 8)
    assert_close(visops.downsample2d(features, torch.ones(2) / 2), torch.nn.functional.avg_pool2d(features, 2))


def test_the_filter_has_no_gradient_and_says_so():
    output = visops.filter2d(torch.ones(1, 1, 3, 3), torch.ones(2, requires_grad=True))
    with pytest.raises(NotImplementedError, match="no gradient with respect to filter"):
        output.sum().backward()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"filter": torch.ones(1, 2, 2)}, ValueError, r"one or two dimensions, got shape \(1, 2, 2\)"),
        ({"filter": torch.ones(257)}, ValueError, r"each side of filter must be in \[1, 256\], got 257"),
        ({"filter": torch.ones(5)}, ValueError, "must hold the filter's 5 taps, got 3"),
        ({"filter": [1, 2]}, TypeError, "filter must be a tensor, got list"),
        ({"filter": torch.ones(2).long()}, TypeError, "filter must be float32"),
        ({"up": 65}, ValueError, r"up must be in \[1, 64\], got 65"),
        ({"down": (1, 0)}, ValueError, r"down must be in \[1, 64\], got 0"),
        ({"padding": (1, 2, 3)}, ValueError, "one, two or four integers"),
        ({"padding": 2**31}, ValueError, r"padding must be in \[-65536, 65536\]"),
        ({"gain": nan}, ValueError, "gain must be in"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=f"upfirdn2d: .*{message}"):
        visops.upfirdn2d(**{"input": torch.ones(1, 1, 3, 4), "filter": torch.ones(2)} | change)
