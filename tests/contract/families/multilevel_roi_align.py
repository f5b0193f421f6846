from functools import partial

import torch

import visops

from ..cases import Case, random_rois
from ..drawing import drawn_case
from ..modules import ModuleCase


def _make():
    levels = [torch.randn(2, 19, 24 // stride, 40 // stride, dtype=torch.float64) for stride in (2, 4, 8)]
    return {"features": levels, "rois": random_rois(8, 2, 24, 40)}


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
