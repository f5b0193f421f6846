from functools import partial

import torch

import visops

from ..cases import Case, random_rois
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
