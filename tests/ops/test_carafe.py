from functools import partial
from math import inf, nan

import pytest
import torch
from torch.nn.functional import interpolate, unfold

import visops

from ..contract.cases import assert_all_close, assert_close, assert_same_bits_at_any_thread_count
from ..tiers import full_on
from .support import assert_values, gradients


def _by_unfolding(features, masks, kernel_size, group_size, scale_factor):
    batch, _, *size = features.shape
    patches = unfold(features, kernel_size, padding=kernel_size // 2).view(batch, -1, *size)
    patches = interpolate(patches, scale_factor=scale_factor).unflatten(1, (group_size, -1, kernel_size**2))
    return (patches * masks.unflatten(1, (group_size, 1, -1))).sum(3).flatten(1, 2)


def _both(shape, side, groups, scale, device="cpu", layout=torch.contiguous_format):
    masks = torch.randn(shape[0], groups * side * side, shape[2] * scale, shape[3] * scale)
    inputs = {"features": torch.randn(shape).contiguous(memory_format=layout).to(device), "masks": masks.to(device)}
    settings = {"kernel_size": side, "group_size": groups, "scale_factor": scale}
    return [
        partial(gradients, partial(call, **settings), inputs, list(inputs)) for call in (visops.carafe, _by_unfolding)
    ]


@full_on("triton")
@pytest.mark.parametrize(("side", "groups", "scale"), [(1, 1, 1), (3, 2, 1), (5, 1, 2), (3, 3, 3), (7, 1, 2)])
def test_against_unfolding(side, groups, scale, backend, device):
    ours, theirs = _both((2, 6, 3, 5), side, groups, scale, device)
    assert_all_close(ours(), theirs())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"])
def test_an_output_that_is_streamed_in_several_bands(layout, guards):
    ours, theirs = _both((1, 48, 75, 77), 3, 1, 2, layout=layout)
    assert_all_close(assert_same_bits_at_any_thread_count(ours, (1, 5)), theirs())


def test_a_map_that_is_narrower_than_its_factor(guards):
    ours, theirs = _both((1, 2, 11, 1), 3, 2, 3)
    assert_all_close(ours(), theirs())


def test_a_tap_beyond_the_map_is_skipped_whatever_its_weight(backend, device):
    masks = torch.full((1, 9, 1, 1), nan, device=device)
    masks[0, 4] = 2
    inputs = {"features": torch.full((1, 1, 1, 1), 3.0, device=device), "masks": masks}
    results = gradients(visops.CARAFE(3, 1, 1), inputs, list(inputs), restride=lambda grad: grad * 0 + inf)
    assert_values(torch.cat([result.flatten() for result in results.values()]), [6, inf, *[0] * 4, inf, *[0] * 4])


@full_on("triton")
def test_more_than_384_mask_channels(backend, device):
    ours, theirs = _both((1, 16, 2, 2), 5, 16, 1, device)
    assert_all_close(ours(), theirs())


def test_float64_is_not_rounded(backend, device):
    one = torch.ones(1, 1, 1, 1, dtype=torch.float64, device=device)
    assert visops.carafe(one, one + 1e-10, 1, 1, 1).item() == 1 + 1e-10


@full_on("triton")
def test_half_precision_is_summed_in_float32(backend, device):
    features, masks = torch.ones(1, 1, 3, 3), torch.ones(1, 9, 3, 3)
    masks[:, 0] = 2048
    assert visops.carafe(features.half().to(device), masks.half().to(device), 3, 1, 1)[0, 0, 1, 1] == 2056


def test_a_new_pack_is_nearly_a_box_filter():
    output = visops.CARAFEPack(4, 2, up_kernel=3, compressed_channels=4)(torch.ones(1, 4, 4, 4))
    assert_close(output[0, :, 3, 3], torch.ones(4))
    assert_close(output[0, :, 0, 0], torch.full((4,), 4 / 9), tolerance=0.02)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"kernel_size": 2}, ValueError, "kernel_size must be odd, got 2"),
        ({"kernel_size": 65}, ValueError, r"kernel_size must be in \[1, 63\], got 65"),
        ({"scale_factor": 0}, ValueError, r"scale_factor must be in \[1, 64\], got 0"),
        ({"scale_factor": 1.5}, TypeError, "scale_factor must be an integer"),
        ({"group_size": 3}, ValueError, "multiple of 3 groups, got 4"),
        ({"masks": torch.ones(1, 9, 4, 5)}, ValueError, r"masks must have shape \(1, 9, 4, 6\)"),
        ({"masks": torch.ones(1, 9, 4, 6).double()}, TypeError, "masks must have the dtype of features"),
    ],
)
def test_bad_arguments(change, error, message):
    arguments = {"features": torch.ones(1, 4, 2, 3), "masks": torch.ones(1, 9, 4, 6)}
    with pytest.raises(error, match=f"carafe: .*{message}"):
        visops.carafe(**arguments | {"kernel_size": 3, "group_size": 1, "scale_factor": 2} | change)
