from functools import partial

import visops

from ..cases import Case, Recording, pooling_inputs
from ..drawing import drawn_pooling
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
