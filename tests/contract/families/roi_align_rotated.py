from math import inf, nan

import torch

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case
from ..limits import pooling_limits
from ..modules import ModuleCase


def odd_boxes(inputs):
    odd = [[0, 9, 9, 8, 8, nan], [1, 9, inf, 8, 8, 0], [0, 9, 9, -8, 8, 1], [1, 9, 9, 0, 0, 1], [1, 15, 9, 900, 7, 0.1]]
    return {"awkward boxes": inputs | {"rois": torch.tensor([*odd, [0, -90, 9, 8, 8, 2]])}}


def _case(name, channels, **settings):
    def call(input, rois):
        return visops.roi_align_rotated(input, rois, spatial_scale=0.5, **settings)

    names = ("input",)
    return Case(
        f"roi_align_rotated-{name}",
        call,
        shapes.rotated_inputs("input", channels),
        names,
        names,
        names,
        odd_inputs=odd_boxes,
    )


CASES = [
    _case("box_head", 19, output_size=(2, 3), sampling_ratio=2, clockwise=True),
    _case("adaptive", 80, output_size=(5, 4), aligned=False),
]
RECORDINGS = [Recording("roi_align_rotated", visops.roi_align_rotated, gradients={"input": "grad_input"})]
MODULES = [
    ModuleCase("RoIAlignRotated", lambda: visops.RoIAlignRotated(2, 0.5), lambda: tuple(CASES[0].inputs().values()))
]


def draw_roi_align_rotated(draw):
    shape, scale = draw.map_shape(), draw.choice(1.0, 0.5, 0.3)
    settings = {"output_size": draw.output_size(), "spatial_scale": draw.number(scale), "aligned": draw.chance(0.5)}
    settings |= {"sampling_ratio": draw.integer(0, 0, 1, 2, 3), "clockwise": draw.chance(0.5)}
    inputs = {"input": draw.features(*shape), "rois": shapes.drawn_rotated_rois(draw, shape, scale)}
    return drawn_case(visops.roi_align_rotated, inputs, ["input"], **settings)


GENERATORS = [draw_roi_align_rotated]
BLURS_FAR_BOXES = ["numba", "triton"]


def _at_the_limits(features, rois, side, ratio):
    turned = shapes.unturned(rois) + torch.tensor([0, 0, 0, 0, 0, 0.3])
    return visops.roi_align_rotated(features, turned, side, 1, min(ratio, 2))


LIMITS = [pooling_limits("roi_align_rotated", _at_the_limits, 512)]
FOUR_VALUE_KERNELS = ["_pool_rotated"]


def real_layers(sizes):
    def call(features, rois, bins):
        return visops.roi_align_rotated(features, shapes.turned(rois), bins, 0.25, 2)

    return [each.pooling("roi_align_rotated", call) for each in (sizes, sizes.with_few_boxes())]
