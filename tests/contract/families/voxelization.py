from functools import partial

import torch

import visops

from .. import clouds
from ..cases import OUTPUTS, Case, Recording
from ..drawing import drawn_case
from ..modules import ModuleCase

_NAME, _POINTS = "voxelization", ("points",)
_voxelize = partial(visops.voxelization, voxel_size=(0.125, 0.25, 0.0625), coors_range=(0, 0, -0.125, 0.875, 1, 0.125))


def _make():
    return {"points": torch.cat([clouds.surface(300), torch.rand(300, 1)], dim=1)}


CASES = [
    Case(f"{_NAME}-hard", partial(_voxelize, max_points=4, max_voxels=30), _make, _POINTS, _POINTS, _POINTS),
    Case(
        f"{_NAME}-dynamic",
        partial(_voxelize, max_points=-1),
        _make,
        _POINTS,
        odd_inputs=clouds.with_flaws("points"),
        quick=True,
    ),
]
WITHOUT = [(_NAME, "autocast"), *((f"{_NAME}-hard", what) for what in ("vmap", "meta", "onnx"))]
RECORDINGS = [Recording(_NAME, visops.voxelization, OUTPUTS, exact=OUTPUTS)]
MODULES = [
    ModuleCase(
        "Voxelization",
        partial(visops.Voxelization, *_voxelize.keywords.values(), 4),
        lambda: (_make()["points"].float(),),
        run=lambda module, points: module(points)[0],
    )
]


def draw_voxelization(draw):
    points = clouds.drawn_cloud(draw, clouds.drawn_count(draw), columns=draw.choice(3, 4, 3 + draw.channels))
    grid = {
        "voxel_size": [draw.number(0.1, 0.125, 0.01, 1e-5, 2) for _ in range(3)],
        "coors_range": [draw.number(0, -0.3), 0, -1, 1, draw.number(1, 1.3), 1],
    }
    limits = {"max_points": draw.integer(1, 3, 35, -1), "max_voxels": draw.integer(1, 20, 20000)}
    return drawn_case(
        visops.voxelization, {"points": points}, _POINTS, () if -1 in limits.values() else None, **grid, **limits
    )


GENERATORS = [draw_voxelization]
