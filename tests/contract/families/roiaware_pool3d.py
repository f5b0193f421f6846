from functools import partial

import torch

import visops

from .. import clouds
from ..cases import Case, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase

_NAME, _FEATURES = "RoIAwarePool3d", ("pts_feature",)


def _make():
    return {"boxes": clouds.cuboids(6), "pts": clouds.surface(300), "pts_feature": torch.randn(300, 37).double()}


def _pool(boxes, pts, pts_feature, **settings):
    """The suite takes an input called `rois` for boxes on a map."""
    return visops.RoIAwarePool3d(**settings)(boxes, pts, pts_feature)


def _case(mode):
    layer = visops.RoIAwarePool3d((2, 3, 2), 4, mode)
    return Case(
        f"{_NAME}-{mode}",
        lambda boxes, pts, pts_feature: layer(boxes, pts, pts_feature),
        _make,
        _FEATURES,
        _FEATURES,
        quick=True,
    )


CASES = [_case("max"), _case("avg")]
WITHOUT = [(_NAME, "onnx")]
RUNS_ON = {_NAME: "roiaware_pool3d"}
RECORDINGS = [recorded_module(_NAME, "rois", "pts", "pts_feature")]
MODULES = [
    ModuleCase(_NAME, partial(visops.RoIAwarePool3d, 3), lambda: tuple(part.float() for part in _make().values()))
]


def draw_roiaware_pool3d(draw):
    points, boxes = clouds.drawn_scene(draw)
    features = draw.features(len(points), draw.channels)
    inputs = {"boxes": boxes, "pts": points, "pts_feature": features.round() if draw.chance(0.3) else features}
    settings = {"out_size": draw.choice(draw.integer(1, 4), (2, 1, 5)), "max_pts_per_voxel": draw.integer(1, 3, 128)}
    return drawn_case(_pool, inputs, _FEATURES, mode=draw.choice("max", "avg"), **settings)


GENERATORS = [draw_roiaware_pool3d]
