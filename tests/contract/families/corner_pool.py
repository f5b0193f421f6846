from functools import partial
from math import inf, nan

import torch

import visops

from ..cases import Case, recorded_module
from ..drawing import drawn_case
from ..modules import ModuleCase

MODES = ("top", "bottom", "left", "right")


def _make():
    return {"input": torch.randn(2, 19, 6, 9, dtype=torch.float64)}


def _odd_inputs(inputs):
    features = inputs["input"].clone()
    features[0, :3, 2, 3] = torch.tensor([nan, inf, -inf])
    return {"values that are not finite": {"input": features}}


CASES = [
    Case(
        f"corner_pool-{mode}", partial(visops.corner_pool, mode=mode), _make, *[("input",)] * 3, odd_inputs=_odd_inputs
    )
    for mode in ("top", "right")
]
RECORDINGS = [recorded_module("CornerPool", "x")]
MODULES = [ModuleCase("CornerPool", lambda: visops.CornerPool("left"), lambda: (torch.randn(2, 3, 4, 5),))]


def draw_corner_pool(draw):
    features = draw.features(*draw.map_shape())
    inputs = {"input": features.round() if draw.chance(0.5) else features}
    return drawn_case(visops.corner_pool, inputs, ["input"], mode=draw.setting(*MODES, wild=["up", None]))


GENERATORS = [draw_corner_pool]
