from functools import partial

import visops

from ..cases import Case, Recording, pooling_inputs
from ..drawing import drawn_pooling
from ..limits import pooling_limits
from ..modules import ModuleCase


def _case(name, channels, **settings):
    call = partial(visops.roi_pool, spatial_scale=0.5, **settings)
    return Case(f"roi_pool-{name}", call, pooling_inputs("input", channels), ("input",), ("input",), ("input",))


CASES = [_case("mmcv", 19, output_size=(3, 4)), _case("caffe", 32, output_size=2, bins="caffe")]
RECORDINGS = [Recording("roi_pool", visops.roi_pool, gradients={"input": "grad_input"}, exact=("output",))]
MODULES = [ModuleCase("RoIPool", lambda: visops.RoIPool(2, bins="caffe"), lambda: tuple(CASES[0].inputs().values()))]


def draw_roi_pool(draw):
    return drawn_pooling(draw, visops.roi_pool, bins=draw.choice("mmcv", "caffe"))


GENERATORS = [draw_roi_pool]
POOLINGS = {"roi_pool-mmcv": visops.roi_pool, "roi_pool-caffe": partial(visops.roi_pool, bins="caffe")}
LIMITS = [pooling_limits("roi_pool", lambda x, rois, side, _: visops.roi_pool(x, rois, side))]
# It adds each channel at a pixel of its own.
SCATTERED_KERNELS = ["_add_at_argmax"]
MOST_REGISTERS = dict.fromkeys(["_largest_pixels", "_add_at_argmax"], 96)


def real_layers(sizes):
    return [
        sizes.pooling("roi_pool", visops.roi_pool),
        sizes.pooling("roi_pool-inference", visops.roi_pool, ()),
        sizes.with_few_boxes().pooling("roi_pool-few_boxes", visops.roi_pool),
    ]


def _call_without_a_gradient():
    visops.roi_pool(**CASES[0].inputs(), output_size=2)


OTHER_CALLS = [_call_without_a_gradient]
