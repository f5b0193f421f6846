from functools import partial

import torch

import visops

from ..cases import Case, random_rois
from ..drawing import drawn_case
from ..limits import pooling_limits
from ..modules import ModuleCase


def _make():
    levels = [torch.randn(2, 19, 24 // stride, 40 // stride, dtype=torch.float64) for stride in (2, 4, 8)]
    # Few random boxes are large enough for the last level.
    large = torch.tensor([[0, 2.3, 1.1, 30.6, 20.2], [1, -4.5, 3.7, 41.9, 25.3]])
    return {"features": levels, "rois": torch.cat([random_rois(6, 2, 24, 40), large])}


_call = partial(visops.multilevel_roi_align, output_size=(2, 3), spatial_scales=(0.5, 0.25, 0.125), finest_scale=4)
CASES = [Case("multilevel_roi_align", _call, _make, ("features",), ("features",), ("features",))]
MODULES = [
    ModuleCase(
        "MultiLevelRoIAlign",
        lambda: visops.MultiLevelRoIAlign(2, (0.5, 0.25, 0.125), finest_scale=4),
        lambda: tuple(CASES[0].inputs().values()),
    )
]


def draw_multilevel_roi_align(draw):
    batch, channels, height, width = draw.map_shape()
    strides = [1, 2, 4, 8][: draw.choice(1, 2, 4)]
    levels = [draw.features(batch, channels, -(-height // stride), -(-width // stride)) for stride in strides]
    return drawn_case(
        visops.multilevel_roi_align,
        {"features": levels, "rois": draw.rois(batch, height, width, 0.25)},
        ["features"],
        output_size=draw.output_size(),
        spatial_scales=[draw.number(0.25 / stride) for stride in strides],
        sampling_ratio=draw.integer(0, 1, 2),
        aligned=draw.chance(0.5),
        finest_scale=draw.number(2, 8, 56),
    )


GENERATORS = [draw_multilevel_roi_align]


def _one_level(features, rois, output_size, spatial_scale=1.0, sampling_ratio=0):
    return visops.multilevel_roi_align([features], rois, output_size, [spatial_scale], sampling_ratio)


POOLINGS = {"multilevel_roi_align": _one_level}
LIMITS = [pooling_limits("multilevel_roi_align", lambda x, rois, side, ratio: _one_level(x, rois, side, 1, ratio))]
MOST_REGISTERS = dict.fromkeys(["_pool", "_spread"], 96)


def real_layers(sizes):
    def layer(name, sizes):
        strides = 1, 2, 4, 8
        pyramid = {"maps": lambda: [sizes.level(s) for s in strides], "spatial_scales": [1 / s for s in strides]}
        return sizes.pooling(name, visops.multilevel_roi_align, finest_scale=2, **pyramid)

    return [layer("multilevel_roi_align", sizes), layer("multilevel_roi_align-few_boxes", sizes.with_few_boxes())]


def _call_with_given_levels():
    features, rois = CASES[0].inputs().values()
    levels = torch.arange(len(rois)) % 3
    torch.ops.visops.multilevel_roi_align(features, rois, levels, (2, 3), (0.5, 0.25, 0.125), 2, False)


OTHER_CALLS = [_call_with_given_levels]
