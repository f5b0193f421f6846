from dataclasses import replace
from functools import partial

import visops

from ..cases import Case, Recording, pooling_inputs
from ..drawing import drawn_pooling
from ..limits import pooling_limits
from ..modules import ModuleCase


def _case(name, channels, quick=False, **settings):
    call = partial(visops.roi_align, spatial_scale=0.5, **settings)
    make = pooling_inputs("input", channels)
    return Case(f"roi_align-{name}", call, make, ("input",), ("input",), ("input",), quick=quick)


CASES = [
    _case("box_head", 80, output_size=(3, 4), sampling_ratio=2),
    _case("adaptive_unaligned", 19, output_size=(2, 3), aligned=False),
    _case("mask_targets", 1, output_size=5),
    _case("max", 19, quick=True, output_size=(3, 2), sampling_ratio=2, pool_mode="max"),
    _case("max_adaptive", 32, output_size=3, pool_mode="max", aligned=False),
]
RECORDINGS = [Recording("roi_align", visops.roi_align, gradients={"input": "grad_input"})]
MODULES = [
    ModuleCase("RoIAlign", lambda: visops.RoIAlign(2, 0.5), lambda: tuple(CASES[1].inputs().values())),
    ModuleCase("RoIAlign-max", lambda: visops.RoIAlign(2, 0.5, 2, "max"), lambda: tuple(CASES[1].inputs().values())),
]


def draw_roi_align(draw, **settings):
    settings |= {"sampling_ratio": draw.integer(0, 0, 1, 2, 2, 3), "aligned": draw.chance(0.5)}
    return drawn_pooling(draw, visops.roi_align, **settings)


def draw_roi_align_max(draw):
    return draw_roi_align(draw, pool_mode="max")


GENERATORS = [draw_roi_align, draw_roi_align_max]
POOLINGS = {
    "roi_align-fixed": partial(visops.roi_align, sampling_ratio=2),
    "roi_align-adaptive": visops.roi_align,
    "roi_align-max": partial(visops.roi_align, pool_mode="max"),
}
LIMITS = [
    pooling_limits("roi_align", lambda x, rois, side, ratio: visops.roi_align(x, rois, side, 1, ratio)),
    pooling_limits("roi_align-max", lambda x, rois, side, n: visops.roi_align(x, rois, side, 1, min(n, 16), "max")),
]
# These read only boxes, or add each channel at a pixel of its own.
SCATTERED_KERNELS = ["_note_reach", "_add_at_winners"]
FOUR_VALUE_KERNELS = ["_largest_samples"]
MOST_REGISTERS = dict.fromkeys(["_pool", "_spread", "_largest_samples", "_add_at_winners"], 96)


def real_layers(sizes):
    masks = sizes.pooling("roi_align-mask_targets", visops.roi_align, (), partial(sizes.level, channels=1), 28)
    return [
        sizes.pooling("roi_align", visops.roi_align),
        sizes.pooling("roi_align-mask_head", visops.roi_align, output_size=14),
        sizes.pooling("roi_align-max", visops.roi_align, pool_mode="max"),
        sizes.with_few_boxes().pooling("roi_align-few_boxes", visops.roi_align),
        sizes.with_few_boxes().pooling("roi_align-max_of_few_boxes", visops.roi_align, pool_mode="max"),
        replace(masks, loads_widely=False),
    ]
