import math
from functools import partial

import pytest
import torch
from hypothesis import strategies as st

import visops

from ..contract.cases import assert_all_close, assert_close, random_rois
from ..tiers import full
from . import support
from .support import assert_values, boxes

SCALES = [1 / 4, 1 / 8, 1 / 16, 1 / 32]


def _numbered_levels(device):
    return [torch.full((1, 1, 8, 8), float(level), device=device, requires_grad=True) for level in range(4)]


def test_levels_change_at_twice_the_finest_scale_and_its_doubles(backend, device):
    sides = [(0, 0), (111, 111), (112, 112), (56, 224), (223, 224), (224, 224), (448, 448), (5000, 5000), (-300, 300)]
    rois = boxes(*([0, 400, 400, 400 + width, 400 + height] for width, height in sides), device=device)
    output = visops.multilevel_roi_align(_numbered_levels(device), rois, 1, [1e-3] * 4, 1)
    assert_values(output, [0, 0, 1, 1, 1, 2, 3, 3, 0])


def test_a_level_that_no_box_chose_gets_zeros(backend, device):
    levels = _numbered_levels(device)
    visops.multilevel_roi_align(levels, boxes([0, 0, 0, 20, 20], device=device), 2, SCALES).sum().backward()
    assert_close(levels[0].grad.sum(), 4.0)
    assert all(torch.equal(level.grad, torch.zeros_like(level)) for level in levels[1:])


def test_equals_torchvisions_roi_align_on_each_boxs_level(backend, device):
    peer = pytest.importorskip("torchvision.ops").roi_align

    def box_by_box(features, rois):
        levels = [min(max(math.floor(math.log2((x2 - x1) * (y2 - y1)) / 2 - 3), 0), 3) for _, x1, y1, x2, y2 in rois]
        assert set(levels) == {0, 1, 2, 3}
        return torch.cat(
            [peer(features[i], box[None], 3, SCALES[i], 0, True) for i, box in zip(levels, rois, strict=True)]
        )

    rois = torch.cat([random_rois(8, 2, 64, 96).float(), boxes([1, 5, 1, 90, 63], [0, 5, 5, 50, 40])])
    features = [torch.randn(2, 5, int(64 * scale), int(96 * scale)).to(device) for scale in SCALES]
    inputs = {"features": features, "rois": rois.to(device)}
    ours = partial(visops.multilevel_roi_align, output_size=3, spatial_scales=SCALES, finest_scale=8)
    assert_all_close(
        support.gradients(ours, inputs, ("features",)), support.gradients(box_by_box, inputs, ("features",))
    )


@full
def test_kernels_match_the_reference(kernels, device, guards):
    def test(draw, small):
        finest = support.draw_map(draw, small)
        others = [
            support.draw_map(draw, small, *finest.shape[:2], finest.dtype) for _ in range(draw(st.integers(0, 5)))
        ]
        features = [finest, *others]
        call = partial(
            visops.multilevel_roi_align,
            output_size=support.draw_bins(draw, small),
            spatial_scales=[0.5**level for level in range(len(features))],
            sampling_ratio=draw(st.sampled_from([0, 2])),
            aligned=draw(st.booleans()),
            finest_scale=math.sqrt(finest[0, 0].numel()) / 16,
        )
        inputs = {"features": features, "rois": support.draw_rois(draw, small, finest, 1)}
        support.assert_matches_reference(
            call, inputs, ("features",), device, guards, support.sampling_tolerance(finest)
        )

    support.for_drawn_inputs(kernels, test)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"features": torch.zeros(1, 2, 4, 4)}, TypeError, "features must be a list .* got Tensor"),
        ({"features": []}, ValueError, "at least one level"),
        ({"features": [torch.zeros(1, 2, 4, 4), None]}, TypeError, "must be a tensor, got NoneType"),
        ({"features": [torch.zeros(1, 2, 4, 4), torch.zeros(1, 3, 2, 2)]}, ValueError, r"got \(1, 3, 2, 2\)"),
        ({"features": [torch.zeros(1, 2, 4, 4), torch.zeros(1, 2, 2, 2).half()]}, TypeError, "got torch.float16"),
        ({"spatial_scales": [1]}, ValueError, "one entry per level, 2, got 1"),
        ({"sampling_ratio": 1025}, ValueError, "at most 1024, got 1025"),
        ({"finest_scale": 0}, ValueError, "finest_scale must be positive, got 0"),
    ],
)
def test_bad_arguments(change, error, message):
    arguments = {"features": [torch.zeros(1, 2, 4, 4)] * 2, "rois": torch.zeros(1, 5), "spatial_scales": [1, 0.5]}
    with pytest.raises(error, match=f"^multilevel_roi_align: .*{message}"):
        visops.multilevel_roi_align(output_size=2, **arguments | change)


def test_the_module(backend, device):
    module = visops.MultiLevelRoIAlign(1, SCALES, 2, False, finest_scale=4)
    assert_values(module(_numbered_levels(device), boxes([0, 0, 0, 20, 20], device=device)), [2])
    assert repr(module) == (
        "MultiLevelRoIAlign(output_size=(1, 1), spatial_scales=(0.25, 0.125, 0.0625, 0.03125), sampling_ratio=2,"
        " aligned=False, finest_scale=4)"
    )
