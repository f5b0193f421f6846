"""mmcv-lite's own Python wrappers, on visops' kernels."""

import dataclasses
import functools
import inspect

import pytest
import torch
from mmcv import ops

import visops

from ..contract import test_vectors
from ..contract.cases import assert_close, random_rois, recorded
from ..discovery import collect, merged
from ..processes import one_rank
from ..tiers import full

POOLINGS = {
    "roi_align": lambda library: library.RoIAlign((2, 3), 0.5, 2),
    "roi_align_max": lambda library: library.RoIAlign((2, 3), 0.5, 2, "max"),
    "roi_pool": lambda library: library.RoIPool((2, 3), 0.5),
    "prroi_pool": lambda library: library.PrRoIPool((2, 3), 0.5),
}


@pytest.fixture(scope="module")
def process_group():
    """mmcv's SyncBatchNorm needs one."""
    with one_rank():
        yield


def _through_mmcv(recording):
    """The recording, with mmcv's function of the same name in place of ours. Most of them take no keywords."""

    @functools.wraps(recording.call)
    def call(**inputs):
        if recording.is_module:
            return recording.call(library=ops, **inputs)
        bound = inspect.signature(recording.call).bind(**inputs)
        bound.apply_defaults()
        return (merged("WRAPPERS", "compat").get(recording.file) or getattr(ops, recording.file))(*bound.args)

    return dataclasses.replace(recording, call=call)


@pytest.mark.parametrize(
    ("recording", "values"),
    [
        pytest.param(_through_mmcv(recording), values, id=f"{recording.file}-{name}")
        for recording in collect("RECORDINGS")
        for name, values in recorded(recording.file).items()
    ],
)
def test_recorded_vectors(recording, values, guards, process_group):
    test_vectors.test_recorded_vectors(recording, values, "numba", "cpu", guards)


def _pooled_and_gradient(layer, features, rois):
    features = features.detach().requires_grad_()
    pooled = layer(features, rois)
    # The gradient of a sum has strides of 0.
    return pooled, *torch.autograd.grad(pooled.sum(), features)


@pytest.mark.parametrize("name", POOLINGS)
@pytest.mark.parametrize("count", [0, 6])
def test_channels_last_features_and_a_broadcast_gradient(name, count, backend, device):
    features = torch.randn(2, 5, 9, 11, device=device).contiguous(memory_format=torch.channels_last)
    rois = random_rois(count, 2, 9, 11, 0.5).float().to(device)
    with visops.backend("reference"):
        expected = _pooled_and_gradient(POOLINGS[name](visops), features, rois)
    for got, want in zip(_pooled_and_gradient(POOLINGS[name](ops), features, rois), expected, strict=True):
        assert_close(got, want)


@full
@pytest.mark.parametrize("name", POOLINGS)
def test_half_features_with_float32_boxes(name):
    features, rois = torch.randn(2, 5, 9, 11).half(), random_rois(6, 2, 9, 11, 0.5).float()
    expected = _pooled_and_gradient(POOLINGS[name](visops), features, rois)
    for got, want in zip(_pooled_and_gradient(POOLINGS[name](ops), features, rois), expected, strict=True):
        assert got.dtype == torch.float16
        assert_close(got, want)


@pytest.mark.parametrize("name", POOLINGS)
def test_autocast_leaves_the_poolings_in_float32(name):
    layer, features, rois = POOLINGS[name](ops), torch.randn(2, 5, 9, 11), random_rois(6, 2, 9, 11, 0.5).float()
    with torch.autocast("cpu"):
        got = _pooled_and_gradient(layer, features, rois)
    torch.testing.assert_close(got, _pooled_and_gradient(layer, features, rois), rtol=0, atol=0)


def test_masked_convolution_under_autocast():
    layer, features, mask = ops.MaskedConv2d(4, 3, 3, padding=1), torch.randn(1, 4, 6, 7), torch.rand(1, 6, 7) > 0.5
    with torch.autocast("cpu"):
        got = layer(features, mask)
    assert_close(got, layer(features) * mask, tolerance=2e-2)


def test_bfloat16_boxes_and_scores():
    boxes = torch.tensor([[0, 0, 8, 8], [1, 0, 8, 8], [20, 20, 30, 30]], dtype=torch.bfloat16)
    scores = torch.tensor([0.5, 0.75, 0.25], dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        assert ops.nms(boxes, scores, 0.5)[1].tolist() == [1, 2]
        assert ops.soft_nms(boxes, scores)[0][:, 4].tolist() == [0.75, 0.25, 0.5 / 8]


def test_a_mask_that_selects_beyond_the_output_raises():
    with pytest.raises(ValueError, match=r"mask must select inside the 2x2 output, got \(0, 2\)"):
        ops.MaskedConv2d(1, 1, 3)(torch.ones(1, 1, 4, 4), torch.ones(1, 4, 4))


@full
@pytest.mark.parametrize("name", POOLINGS)
def test_a_compiled_or_exported_wrapper(name):
    layer, features, rois = POOLINGS[name](ops), torch.randn(2, 5, 9, 11), random_rois(6, 2, 9, 11, 0.5).float()
    expected = _pooled_and_gradient(layer, features, rois)
    torch.testing.assert_close(
        _pooled_and_gradient(torch.compile(layer, backend="aot_eager"), features, rois), expected
    )
    torch.testing.assert_close(torch.export.export(layer, (features, rois)).module()(features, rois), expected[0])


@pytest.mark.parametrize(("source", "target"), [(ops, visops), (visops, ops)], ids=["from_mmcv", "to_mmcv"])
@pytest.mark.parametrize(
    ("name", "arguments", "make_inputs"),
    [
        ("MaskedConv2d", (4, 6, 3, 1, 1), lambda: (torch.randn(1, 4, 5, 7), torch.rand(1, 5, 7) > 0.5)),
        ("DeformConv2dPack", (4, 6, 3, 1, 1), lambda: (torch.randn(2, 4, 5, 7),)),
        ("ModulatedDeformConv2dPack", (4, 6, 3, 1, 1), lambda: (torch.randn(2, 4, 5, 7),)),
    ],
)
def test_state_dicts_load_both_ways(source, target, name, arguments, make_inputs):
    trained, fresh, inputs = getattr(source, name)(*arguments), getattr(target, name)(*arguments), make_inputs()
    for parameter in trained.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    fresh.load_state_dict(trained.state_dict())
    assert repr(fresh) == repr(trained)
    assert_close(fresh(*inputs), trained(*inputs))
