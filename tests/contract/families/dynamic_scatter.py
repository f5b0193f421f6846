from functools import partial

import torch

import visops

from .. import clouds
from ..cases import OUTPUTS, Case, Recording, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase

_NAME, _FEATS = "dynamic_scatter", ("feats",)


def _make():
    return {"feats": torch.randn(150, 37).double(), "coors": torch.randint(-1, 4, (150, 3), dtype=torch.int32)}


CASES = [
    Case(
        f"{_NAME}-{mode}",
        partial(visops.dynamic_scatter, reduce_type=mode),
        _make,
        _FEATS,
        _FEATS,
        quick=mode == "mean",
    )
    for mode in ("max", "mean", "sum")
]
WITHOUT = [(_NAME, what) for what in ("autocast", "vmap", "meta", "onnx")]
RUNS_ON = {_NAME: "dynamic_scatter_voxels"}
RECORDINGS = [
    Recording(_NAME, visops.dynamic_scatter, OUTPUTS, {"feats": "grad_feats"}),
    recorded_module("DynamicScatter", "points", "coors"),
]
MODULES = [
    ModuleCase(
        "DynamicScatter",
        partial(visops.DynamicScatter, [1] * 3, [0] * 3 + [4] * 3, True),
        lambda: (_make()["feats"].float(), _make()["coors"]),
        run=lambda module, *args: module(*args)[0],
    )
]


def draw_dynamic_scatter(draw):
    count, dtype = clouds.drawn_count(draw), draw.choice(torch.int32, torch.int64)
    coors = torch.randint(-1, draw.choice(1, 4, 50), (count, draw.size(1, 3, 4, 6)), dtype=dtype)
    coors = draw.sprinkled(coors, torch.iinfo(dtype).max, torch.iinfo(dtype).min, 2**30, chance=0.5)
    feats = draw.features(count, draw.channels)
    inputs = {"feats": feats.round() if draw.chance(0.3) else feats, "coors": coors}
    return drawn_case(
        visops.dynamic_scatter, inputs, _FEATS, reduce_type=draw.setting("max", "sum", "mean", wild=["avg"])
    )


GENERATORS = [draw_dynamic_scatter]
