import itertools
import re
from functools import partial

import pytest
import torch
from torch.nn.functional import conv2d, pad

import visops

from ..contract.cases import assert_all_close, assert_same_bits_at_any_thread_count
from ..processes import python
from ..tiers import full_on, slow
from .support import gradients


def _by_shifting(input1, input2, max_displacement, dilation_patch=(1, 1), kernel_size=(1, 1), **convolution):
    (down, across), side, (height, width) = dilation_patch, 2 * max_displacement + 1, input1.shape[2:]
    padded, planes = pad(input2, [across * max_displacement] * 2 + [down * max_displacement] * 2), []
    for a, b in itertools.product(range(side), repeat=2):
        products = input1 * padded.narrow(2, a * down, height).narrow(3, b * across, width)
        planes.append(conv2d(products.sum(1, keepdim=True), input1.new_ones(1, 1, *kernel_size), **convolution))
    return torch.cat(planes, dim=1).unflatten(1, (side, side))


def _both(shape, settings, device="cpu", layout=torch.contiguous_format):
    inputs = {name: torch.randn(shape).contiguous(memory_format=layout).to(device) for name in ("input1", "input2")}
    return [
        partial(gradients, partial(call, **settings), inputs, list(inputs))
        for call in (visops.correlation, _by_shifting)
    ]


@full_on("triton")
@pytest.mark.parametrize(
    "settings",
    [
        {"max_displacement": 0},
        {"max_displacement": 4},
        {"max_displacement": 2, "dilation_patch": (3, 2)},
        {"max_displacement": 1, "dilation_patch": (9, 100)},
        {"max_displacement": 1, "padding": 2, "stride": 2},
        {"max_displacement": 1, "kernel_size": (3, 2), "padding": (1, 0), "stride": (1, 3), "dilation": (2, 1)},
    ],
    ids=str,
)
def test_against_shifted_products(settings, backend, device):
    ours, theirs = _both((2, 3, 7, 6), settings, device)
    assert_all_close(ours(), theirs())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"])
def test_a_window_too_wide_for_the_registers_in_several_bands(layout, guards):
    ours, theirs = _both((1, 35, 41, 37), {"max_displacement": 8, "dilation_patch": (2, 1)}, layout=layout)
    assert_all_close(assert_same_bits_at_any_thread_count(ours, (1, 5)), theirs())


def test_the_peak_lies_at_the_shift():
    first = torch.nn.functional.normalize(torch.randn(1, 64, 9, 9))
    volume = visops.Correlation(max_displacement=3)(first, first.roll((1, -2), (2, 3)))
    assert divmod(int(volume[0, :, :, 4, 4].argmax()), 7) == (3 + 1, 3 - 2)


@full_on("triton")
@pytest.mark.parametrize(("dtype", "large"), [(torch.float16, 2048), (torch.float64, 2**30)], ids=str)
def test_no_partial_sum_is_narrowed(dtype, large, backend, device):
    first = torch.tensor([large, 1, 1, 1, 1], dtype=dtype, device=device).view(1, 5, 1, 1)
    assert visops.correlation(first, torch.ones_like(first), max_displacement=0).item() == large + 4


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"input2": torch.ones(1, 2, 3, 5)}, ValueError, r"input2 must have shape \(1, 2, 3, 4\), got \(1, 2, 3, 5\)"),
        ({"input2": torch.ones(1, 2, 3, 4).half()}, TypeError, "input2 must have the dtype of input1"),
        ({"max_displacement": 129}, ValueError, r"max_displacement must be in \[0, 128\], got 129"),
        ({"max_displacement": (1, 2)}, TypeError, "max_displacement must be an integer"),
        ({"dilation_patch": 0}, ValueError, "dilation_patch must be in"),
        ({"kernel_size": 4}, ValueError, ""),
        ({"stride": 0}, ValueError, "stride"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=f"correlation: .*{message}"):
        visops.correlation(**dict.fromkeys(("input1", "input2"), torch.ones(1, 2, 3, 4)) | change)


@slow
def test_the_stereo_example_finds_the_true_disparity(tmp_path):
    printed = python("examples/stereo.py", "--output", tmp_path / "disparity.png")
    median, share = re.search(r"median ([\d.]+),.* (\d+)% of", printed).groups()
    assert float(median) < 0.25 and int(share) >= 80
    assert (tmp_path / "disparity.png").stat().st_size > 100_000
