from functools import partial
from math import inf, nan

import torch

import visops

from ..cases import Case, Recording, random_rois
from ..drawing import drawn_case
from ..limits import large_call
from ..modules import ModuleCase


def border_boxes(batch, count, height, width):
    return random_rois(batch * count, 1, height, width)[:, 1:].reshape(batch, count, 4)


def _make(channels):
    return {"input": torch.randn(2, 4 * channels, 6, 9, dtype=torch.float64), "boxes": border_boxes(2, 7, 6, 9)}


def _odd_inputs(inputs):
    boxes, features = inputs["boxes"].clone(), inputs["input"].clone()
    boxes[0, :4] = torch.tensor([[nan, 0, 1, 1], [0, 0, inf, 4], [7, 5, 1, 1], [-3e38, 1, 3e38, 2]])
    features[:, :, 2, 3:5] = torch.tensor([inf, nan])
    return {"awkward boxes": inputs | {"boxes": boxes}, "NaN features": inputs | {"input": features}}


_call = partial(visops.border_align, pool_size=4)
CASES = [
    Case(f"border_align-{name}", _call, partial(_make, channels), *[("input",)] * 3, odd_inputs=_odd_inputs)
    for name, channels in (("few_channels", 3), ("many_channels", 37))
]
RECORDINGS = [Recording("border_align", visops.border_align, gradients={"input": "grad_input"})]
MODULES = [ModuleCase("BorderAlign", lambda: visops.BorderAlign(3), lambda: tuple(CASES[0].inputs().values()))]
LIMITS = [
    large_call(
        "border_align",
        partial(visops.border_align, pool_size=1024),
        lambda scale: (torch.randn(1, 32, 50, 84), border_boxes(1, scale(1000), 50, 84).float()),
        quick=True,
    )
]


def draw_border_align(draw):
    batch, channels, height, width = draw.map_shape()
    boxes = draw.positions(border_boxes(batch, draw.size(1, 3, large=[40]), height, width))
    inputs = {"input": draw.features(batch, 4 * channels, height, width), "boxes": boxes}
    return drawn_case(visops.border_align, inputs, ["input"], pool_size=draw.integer(1, 2, 10))


GENERATORS = [draw_border_align]
FOUR_VALUE_KERNELS = ["_pool"]
# It adds each channel at a pixel of its own.
SCATTERED_KERNELS = ["_add_at_winners"]


def real_layers(sizes):
    def make():
        return {"input": sizes.level(channels=1024), "boxes": border_boxes(sizes.batch, sizes.boxes, 6, 9)}

    return [Case("border_align", partial(visops.border_align, pool_size=10), make, ("input",), ("input",))]
