from functools import partial

import visops

from ..cases import Case, Recording, pooling_inputs
from ..drawing import drawn_pooling
from ..limits import pooling_limits
from ..modules import ModuleCase


def _case(name, channels, output_size):
    def make():
        inputs = pooling_inputs("features", channels)()
        # The image index is truncated, so finite differences must not move it across a whole number.
        inputs["rois"][:, 0] += 0.5
        return inputs

    call = partial(visops.prroi_pool, output_size=output_size, spatial_scale=0.5)
    return Case(f"prroi_pool-{name}", call, make, ("features",), ("features", "rois"), ("features",))


CASES = [_case("tracker", 80, (3, 2)), _case("odd_channels", 19, 2)]
RECORDINGS = [Recording("prroi_pool", visops.prroi_pool, gradients={"features": "grad_features", "rois": "grad_rois"})]
MODULES = [ModuleCase("PrRoIPool", lambda: visops.PrRoIPool(2, 0.5), lambda: tuple(CASES[1].inputs().values()))]


def draw_prroi_pool(draw):
    return drawn_pooling(draw, visops.prroi_pool, "features", gradients=("features", "rois"))


GENERATORS = [draw_prroi_pool]
POOLINGS = {"prroi_pool": visops.prroi_pool}
LIMITS = [pooling_limits("prroi_pool", lambda x, rois, side, _: visops.prroi_pool(x, rois, side))]
FOUR_VALUE_KERNELS = ["_corner_gradients"]
MOST_REGISTERS = dict.fromkeys(["_pool", "_spread", "_corner_gradients"], 96)


def real_layers(sizes):
    tracker = sizes.with_few_boxes().pooling("prroi_pool-few_boxes", visops.prroi_pool, ("input", "rois"))
    return [sizes.pooling("prroi_pool", visops.prroi_pool, ("input", "rois")), tracker]
