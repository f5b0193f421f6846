from functools import partial
from math import inf, nan

import pytest
import torch
from hypothesis import strategies as st

import visops
from visops._ops.roi_pool import op

from ..contract.cases import assert_all_close, assert_close, random_rois
from ..contract.programs import OperatorCalls
from ..tiers import full
from . import support
from .support import assert_values, boxes, ramp

WHOLE = [0, 0, 0, 3, 3]


def _pool(input, *rows, output_size=2, **settings):
    return visops.roi_pool(input, boxes(*rows, device=input.device), output_size, **settings)


@pytest.mark.parametrize(
    ("box", "settings", "want"),
    [
        (WHOLE, {}, [5, 7, 13, 15]),
        (WHOLE, {"bins": "caffe"}, [5, 7, 13, 15]),
        ([0, 0, 0, 1.4, 1.4], {"output_size": 1}, [10]),
        ([0, 0, 0, 1.4, 1.4], {"output_size": 1, "bins": "caffe"}, [5]),
        ([0, 0, 0, 0.5, 2.5], {"output_size": 1, "bins": "caffe"}, [13]),
        ([0, 2, 2, 5, 5], {}, [15, 0, 0, 0]),
        ([0, 2, 2, 0, 0], {"bins": "caffe"}, [10] * 4),
    ],
)
def test_worked_answers(box, settings, want, backend, device):
    assert_values(_pool(ramp(device), box, **settings), want)


@pytest.mark.parametrize("box", [[0, 3, 3, 0, 0], [0, 2.5, 0, 1.5, 3], [0, 9, 9, 12, 12]])
def test_empty_bins_give_zero_and_no_gradient(box, backend, device):
    input = (ramp(device) + 1).requires_grad_()
    output = _pool(input, box)
    output.sum().backward()
    assert not output.any() and not input.grad.any()


@pytest.mark.parametrize("value", [nan, -inf, inf])
def test_bins_of_one_extreme_value(value, backend, device):
    input = torch.full((1, 1, 4, 4), value, device=device, requires_grad=True)
    output = _pool(input, WHOLE)
    output.backward(torch.ones_like(output))
    assert_values(output, [value] * 4)
    assert_values(input.grad, [[1, 0, 1, 0], [0] * 4] * 2)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_first_winner_in_row_major_order_gets_the_gradient(layout, backend, device):
    planes = [[[0, 0, 7], [7, 0, 0]], [[9, 0, nan], [nan, inf, 0]]]
    input = torch.tensor([planes], device=device).contiguous(memory_format=layout).requires_grad_()
    output = _pool(input, [0, 0, 0, 2, 1], output_size=1)
    output.backward(torch.ones_like(output))
    assert_values(output, [7, nan])
    assert_values(input.grad, [[0, 0, 1], [0, 0, 0]] * 2)


def test_bounds_round_as_in_float32(backend, device):
    # 7 * (57 / 7) rounds above 57, so the last bin takes one more pixel than exact arithmetic gives it.
    input = torch.arange(60.0, device=device).view(1, 1, 1, 60)
    assert_values(_pool(input, [0, 0, 0, 56, 0], output_size=(1, 7)), [8, 16, 24, 32, 40, 48, 57])


def test_caffe_bins_equal_torchvision(backend, device):
    peer = pytest.importorskip("torchvision.ops").roi_pool
    inputs = {"input": torch.randn(2, 5, 13, 17).to(device), "rois": random_rois(8, 2, 13, 17, 0.25).float().to(device)}
    inputs["rois"][::2].round_()
    assert_all_close(
        support.gradients(lambda input, rois: visops.roi_pool(input, rois, 3, 0.25, bins="caffe"), inputs, ("input",)),
        support.gradients(lambda input, rois: peer(input, rois, 3, 0.25), inputs, ("input",)),
        tolerance=0,
    )


@full
@pytest.mark.parametrize("bins", ["mmcv", "caffe"])
def test_kernels_match_the_reference(bins, kernels, device, guards):
    def test(draw, small):
        input, scale = support.draw_map(draw, small), draw(st.sampled_from([1, 0.25, 0.3]))
        rois = support.draw_rois(draw, small, input, scale)
        if draw(st.booleans(), label="ties, and bounds on whole pixels"):
            input, rois = input.round(), rois.round()
        call = partial(visops.roi_pool, output_size=support.draw_bins(draw, small), spatial_scale=scale, bins=bins)
        support.assert_matches_reference(call, {"input": input, "rois": rois}, ("input",), device, guards, tolerance=0)

    support.for_drawn_inputs(kernels, test)


@pytest.mark.parametrize("backend", ["reference", "numba"], indirect=True)
@pytest.mark.parametrize("pixel", [-2, 16, 2**40])
def test_both_cpu_back_ends_treat_a_bad_argmax_alike(pixel, backend):
    def backward(box):
        argmax = torch.full((1, 1, 1, 1), pixel)
        return op.roi_pool_backward(torch.ones(1, 1, 1, 1), boxes(box), argmax, (1, 4, 4), False)

    with pytest.raises(IndexError, match=f"argmax .* got {pixel}"):
        backward([0, 0, 0, 3, 3])
    assert not backward([0, nan, 0, 3, 3]).any()


def test_an_unknown_bin_rule():
    with pytest.raises(ValueError, match="roi_pool: bins must be 'mmcv' or 'caffe', got 'torchvision'"):
        _pool(ramp(), WHOLE, bins="torchvision")


def test_the_module_passes_on_its_settings(backend, device):
    input, rois = ramp(device), boxes([0, 0, 0, 2.8, 4.8], device=device)
    want = visops.roi_pool(input, rois, (1, 2), 0.5, bins="caffe")
    assert_close(visops.RoIPool((1, 2), 0.5, bins="caffe")(input, rois), want)


def test_the_module_has_mmcvs_repr():
    assert repr(visops.RoIPool(7, 0.25)) == "RoIPool(output_size=(7, 7), spatial_scale=0.25)"
    assert repr(visops.RoIPool(7, bins="caffe")) == "RoIPool(output_size=(7, 7), spatial_scale=1.0, bins=caffe)"


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_gradient_of_a_map_that_outgrows_the_cache(layout, guards):
    features = torch.randn(2, 19, 190, 180).contiguous(memory_format=layout).requires_grad_()
    rois = random_rois(40, 2, 190, 180, 0.25).float()
    rois[3, 2], rois[5, 2] = torch.inf, torch.nan
    output = visops.roi_pool(features, rois, 3, 0.25)
    grad = torch.randn_like(output)
    with visops.backend("reference"):
        want = torch.autograd.grad(visops.roi_pool(features, rois, 3, 0.25), features, grad)
    assert_close(torch.autograd.grad(output, features, grad)[0], want[0])


@pytest.mark.parametrize("boxes", [2, 60], ids=["few_winners", "many_winners"])
@pytest.mark.parametrize("channels", [3, 70])
@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_each_way_of_summing_the_gradient(dtype, channels_last, channels, boxes, guards):
    rois, shape = random_rois(boxes, 2, 9, 11).float(), (boxes, channels, 2, 2)
    for _ in range(3):
        grad, argmax = torch.randint(-4, 5, shape).to(dtype), torch.randint(99, shape, dtype=torch.int32)
        want = torch.zeros(2, channels, 99, dtype=dtype)
        for image, pixels, values in zip(rois[:, 0].long(), argmax.flatten(2), grad.flatten(2), strict=True):
            want[image].scatter_add_(1, pixels.long(), values)
        arguments = grad, rois, argmax, (2, 9, 11), channels_last
        got = op.roi_pool_backward(*arguments)
        assert got.flatten(2).equal(want)
        op.roi_pool_backward.into([got], *arguments, accumulate=True)
        assert got.flatten(2).equal(2 * want)


def test_few_winners_in_a_large_channels_last_map(guards):
    rois, grad = random_rois(3, 1, 90, 90).float(), torch.randint(-4, 5, (3, 70, 2, 2)).float()
    argmax = torch.randint(8100, grad.shape, dtype=torch.int32)
    want = torch.zeros(70, 8100).scatter_add_(1, *(t.transpose(0, 1).flatten(1) for t in (argmax.long(), grad)))
    arguments = grad, rois, argmax, (1, 90, 90), True
    for _ in range(3):
        got = op.roi_pool_backward(*arguments)
        assert got[0].flatten(1).equal(want)
        op.roi_pool_backward.into([got], *arguments, accumulate=True)
        assert got[0].flatten(1).equal(2 * want)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("channels", [1, 3, 40])
def test_the_values_are_the_same_without_a_gradient(channels, layout, backend, device):
    features, rois = torch.randn(2, channels, 9, 11), random_rois(6, 2, 9, 11).float().to(device)
    features.view(-1)[torch.randperm(features.numel())[: 6 * channels]] = torch.tensor([nan, inf, -inf]).repeat(
        2 * channels
    )
    features = features.to(device, memory_format=layout)
    with OperatorCalls() as recorder:
        got = visops.roi_pool(features, rois, 3)
    assert [name for name, _ in recorder.calls] == ["roi_pool_values"]
    with visops.backend("reference"):
        want, argmax = op.roi_pool(features, rois, (3, 3), 1.0, False)
    assert_close(got, want, tolerance=0)
    assert op.roi_pool(features, rois, (3, 3), 1.0, False)[1].equal(argmax)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("step", [1, 2], ids=["dense", "strided"])
@pytest.mark.parametrize("width", [16, 17, 70])
def test_a_single_channel_is_read_along_its_rows(width, step, dtype, guards):
    features = torch.randn(2, 1, 12, width * step).to(dtype) - 2
    features.view(-1)[torch.randperm(features.numel())[:9]] = torch.tensor([nan, inf, -inf], dtype=dtype).repeat(3)
    features = guards.around(features)[..., ::step]
    edges = boxes(
        [0, -9, -9, 5, 4], [1, width - 3, 9, width + 9, 30], [0, 2, 20, 9, 30], [1, -9, 2, -3, 8], [0, 5, 5, 1, 1]
    )
    rois = torch.cat([random_rois(40, 2, 12, width).float(), edges.float()])
    for bins in ("caffe", "mmcv"):
        with visops.backend("reference"):
            want = visops.roi_pool(features, rois, (3, 5), bins=bins)
        assert_close(visops.roi_pool(features, rois, (3, 5), bins=bins), want, tolerance=0)


def test_a_program_that_was_exported_for_inference_can_be_trained():
    features, rois, module = torch.randn(2, 3, 9, 11), random_rois(6, 2, 9, 11).float(), visops.RoIPool(3)
    exported = torch.export.export(module, (features, rois)).module()
    features.requires_grad_()
    got, want = (torch.autograd.grad(each(features, rois).square().sum(), features)[0] for each in (exported, module))
    assert got.equal(want) and want.any()
