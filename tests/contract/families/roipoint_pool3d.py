import torch

import visops

from .. import clouds
from ..cases import Case, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase

_NAME, _BOTH = "RoIPointPool3d", ("points", "point_features")


def _make():
    return {
        "points": clouds.surface(2, 70),
        "point_features": torch.randn(2, 70, 19).double(),
        "boxes3d": clouds.cuboids(2, 9) * torch.tensor([1.5, *[1] * 6]),
    }


CASES = [Case(_NAME, visops.RoIPointPool3d(8), _make, _BOTH, _BOTH, odd_inputs=clouds.with_flaws("boxes3d"))]
WITHOUT = [(_NAME, "autocast")]
RECORDINGS = [recorded_module(_NAME, "points", "point_features", "boxes3d")]
MODULES = [
    ModuleCase(
        _NAME,
        lambda: visops.RoIPointPool3d(8),
        lambda: tuple(part.float() for part in _make().values()),
        run=lambda module, *args: module(*args)[0],
    )
]


def draw_roipoint_pool3d(draw):
    (points, boxes), slots = clouds.drawn_scene(draw, draw.size(1, 2)), draw.integer(1, 5, 40)
    inputs = {"points": points, "point_features": draw.features(*points.shape[:2], draw.channels), "boxes3d": boxes}
    return drawn_case(lambda **given: visops.RoIPointPool3d(slots)(**given), inputs, _BOTH[draw.choice(0, 1) :], _BOTH)


GENERATORS = [draw_roipoint_pool3d]
