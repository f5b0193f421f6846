from functools import partial
from math import inf, nan

import pytest
import torch
from hypothesis import strategies as st

import visops

from ..contract.cases import assert_all_close, assert_close, random_rois
from ..tiers import full
from . import support
from .support import assert_values, boxes, ramp

WHOLE = [0, 0, 0, 4, 4]
POOLED = [2.5, 4.5, 10.5, 12.5]


def _align(input, *rows, output_size=2, sampling_ratio=2, **settings):
    return visops.roi_align(input, boxes(*rows, device=input.device), output_size, 1.0, sampling_ratio, **settings)


@pytest.mark.parametrize(
    ("box", "settings", "want"),
    [
        (WHOLE, {}, POOLED),
        (WHOLE, {"sampling_ratio": 0}, POOLED),
        (WHOLE, {"sampling_ratio": -1}, POOLED),
        (WHOLE, {"aligned": False}, [5, 6.75, 12, 13.75]),
        (WHOLE, {"pool_mode": "max"}, [5, 7, 13, 15]),
        ([0, 4, 4, 0, 0], {}, POOLED[::-1]),
        ([0, 4, 4, 0, 0], {"pool_mode": "max"}, [15, 13, 7, 5]),
        ([0, 4, 0, 0, 4], {"sampling_ratio": 0}, [0] * 4),
        ([0, 4, 4, 0, 0], {"sampling_ratio": 0}, [0] * 4),
        ([0, 4, 0, 0, 4], {"sampling_ratio": 0, "pool_mode": "max"}, [0] * 4),
        ([0, 2, 2, 0, 0], {"aligned": False, "output_size": 1}, [12.5]),
        ([0, 2, 2, 2, 2], {}, [7.5] * 4),
        ([0, 2, 2, 2, 2], {"sampling_ratio": 0}, [0] * 4),
    ],
)
def test_worked_answers(box, settings, want, backend, device):
    assert_values(_align(ramp(device), box, **settings), want)


def test_a_huge_box_averages_the_map_away(backend, device):
    output = _align(ramp(device), [0, -1e9, -1e9, 1e9, 1e9], sampling_ratio=0)
    assert 0 <= output.min() <= output.max() < 1e-15


@pytest.mark.parametrize("pool_mode", ["avg", "max"])
def test_samples_one_pixel_outside_still_count(pool_mode, backend, device):
    points = [(-1, -1), (4, 4), (-1, 4), (2, -1), (-1.01, 0), (0, 4.01)]
    input = (ramp(device) + 1).requires_grad_()
    rows = [[0, x + 0.5, y + 0.5, x + 0.5, y + 0.5] for x, y in points]
    output = _align(input, *rows, output_size=1, sampling_ratio=1, pool_mode=pool_mode)
    output.sum().backward()
    assert_values(output, [1, 16, 13, 3, 0, 0])
    assert_values(input.grad, [[1, 0, 1, 0], [0] * 4, [0] * 4, [1, 0, 0, 1]])


def test_a_nan_box_leaves_the_others_alone(backend, device):
    assert_values(_align(ramp(device), WHOLE, [0, nan, 0, nan, 1]), POOLED + [nan] * 4)


def test_bfloat16_features_with_float32_boxes(backend, device):
    output = _align(ramp(device).bfloat16(), WHOLE)
    assert (output.dtype, output.flatten().tolist()) == (torch.bfloat16, POOLED)


def test_a_transposed_view(backend, device):
    assert_values(_align(ramp(device).mT, WHOLE), [2.5, 10.5, 4.5, 12.5])


@pytest.mark.parametrize("pool_mode", ["avg", "max"])
def test_jvp_along_ones(pool_mode, backend, device):
    input, rois = ramp(device), boxes(WHOLE, device=device)
    call = partial(visops.roi_align, rois=rois, output_size=2, sampling_ratio=2, pool_mode=pool_mode)
    assert_values(torch.func.jvp(call, (input,), (torch.ones_like(input),))[1], [1] * 4)


def test_max_is_of_interpolated_samples(backend, device):
    ones = torch.ones(1, 1, 4, 4, device=device)
    assert_values(_align(ones, [0, 0, 0, 2, 2], output_size=1, sampling_ratio=1, pool_mode="max"), [1])


@pytest.mark.parametrize("value", [-1e5, -inf])
def test_max_has_no_floor(value, backend, device):
    assert_values(_align(torch.full((1, 1, 4, 4), value, device=device), WHOLE, pool_mode="max"), [value] * 4)


def test_max_lets_outside_samples_compete_with_zero(backend, device):
    input = (-1 - ramp(device)).requires_grad_()
    output = _align(input, [0, 0, 0, 8, 4], output_size=1, pool_mode="max")
    output.sum().backward()
    assert_values(output, [0])
    assert not input.grad.any()


def test_max_gives_the_gradient_to_the_first_of_equal_samples(backend, device):
    input = torch.ones(1, 1, 4, 4, device=device, requires_grad=True)
    _align(input, WHOLE, pool_mode="max").sum().backward()
    assert_values(input.grad, [[1, 0, 1, 0], [0] * 4] * 2)


def test_a_box_far_larger_than_the_map_keeps_its_share_of_it(backend, device):
    # Samples lie on whole pixels, and those from -1 to 4 count.
    output = _align(
        torch.full((1, 1, 4, 4), 1e4, device=device), [0, -50, -50, 50, 50], output_size=1, sampling_ratio=0
    )
    assert_values(output, [36])


def test_the_largest_sampling_ratio(backend, device):
    assert_values(_align(ramp(device), [0, 1, 1, 3, 3], output_size=1, sampling_ratio=1024), [7.5])


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [0, 3])
def test_equals_torchvision(sampling_ratio, aligned, backend, device):
    peer = pytest.importorskip("torchvision.ops").roi_align
    inputs = {"input": torch.randn(2, 5, 13, 17).to(device), "rois": random_rois(6, 2, 13, 17, 0.25).float().to(device)}
    settings = {"output_size": (3, 4), "spatial_scale": 0.25, "sampling_ratio": sampling_ratio, "aligned": aligned}
    assert_all_close(
        support.gradients(partial(visops.roi_align, **settings), inputs, ("input",)),
        support.gradients(lambda input, rois: peer(input, rois, **settings), inputs, ("input",)),
    )


@full
@pytest.mark.parametrize("pool_mode", ["avg", "max"])
def test_kernels_match_the_reference(pool_mode, kernels, device, guards):
    def test(draw, small):
        input, scale = support.draw_map(draw, small), draw(st.sampled_from([1, 0.25, 0.3]))
        call = partial(
            visops.roi_align,
            output_size=support.draw_bins(draw, small),
            spatial_scale=scale,
            sampling_ratio=draw(st.sampled_from([0, 0, 1, 2, 5])),
            pool_mode=pool_mode,
            aligned=draw(st.booleans()),
        )
        inputs = {"input": input, "rois": support.draw_rois(draw, small, input, scale)}
        # In float32, rounding decides between nearly equal samples, and the gradient follows the winner.
        variables = () if pool_mode == "max" and input.dtype == torch.float32 else ("input",)
        support.assert_matches_reference(call, inputs, variables, device, guards, support.sampling_tolerance(input))

    support.for_drawn_inputs(kernels, test)


def test_boxes_get_no_gradient(backend, device):
    rois = boxes(WHOLE, device=device).requires_grad_()
    visops.roi_align(ramp(device).requires_grad_(), rois, 2).sum().backward()
    assert rois.grad is None


def test_bad_settings():
    with pytest.raises(ValueError, match="roi_align: sampling_ratio must be at most 1024, got 1025"):
        _align(ramp(), WHOLE, sampling_ratio=1025)
    with pytest.raises(TypeError, match=r"roi_align: sampling_ratio must be an integer, got 1\.5"):
        _align(ramp(), WHOLE, sampling_ratio=1.5)
    with pytest.raises(ValueError, match="roi_align: pool_mode must be 'avg' or 'max', got 'mean'"):
        _align(ramp(), WHOLE, pool_mode="mean")


def test_the_module_passes_on_its_settings(backend, device):
    input, rois, settings = ramp(device), boxes([0, 1, 0, 7, 6], device=device), ((2, 3), 0.5, 1, "max", False)
    assert_close(visops.RoIAlign(*settings)(input, rois), visops.roi_align(input, rois, *settings))


def test_the_module_has_mmcvs_repr():
    assert repr(visops.RoIAlign(7, spatial_scale=0.25, sampling_ratio=2)) == (
        "RoIAlign(output_size=(7, 7), spatial_scale=0.25, sampling_ratio=2, pool_mode=avg, aligned=True,"
        " use_torchvision=False)"
    )
