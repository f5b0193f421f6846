from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..limits import large_call


def _case(name, shape, filter_shape, quick=False, **settings):
    def make():
        return {"input": torch.randn(shape, dtype=torch.float64), "filter": torch.randn(filter_shape)}

    call = partial(getattr(visops, name.partition("-")[0]), **settings)
    return Case(name, call, make, ("input",), ("input",), ("input",), shared=("filter",), quick=quick)


CASES = [
    _case("upfirdn2d-both_ways", (2, 19, 6, 9), (3, 4), up=(2, 1), down=(1, 2), padding=(2, -1, 3, 0), gain=1.5),
    _case("upfirdn2d-separable", (2, 3, 7, 40), (6,), quick=True, up=3, down=2, padding=(4, 1), flip_filter=True),
    _case("upfirdn2d-blur", (2, 32, 5, 70), (4, 4), padding=1),
]
RECORDINGS = [
    Recording(name, getattr(visops, name), gradients={"input": "grad_input"})
    for name in ("upfirdn2d", "filter2d", "upsample2d")
]
LIMITS = [
    large_call(
        "upfirdn2d",
        partial(visops.upfirdn2d, up=16, down=16, padding=32),
        lambda scale: (torch.randn(2, scale(16), 100, 100), torch.rand(64)),
    )
]


def draw_upfirdn2d(draw):
    taps = [draw.size(1, 2, 3, 4, large=[12]) for _ in range(draw.choice(1, 2))]
    inputs = {"input": draw.features(*draw.map_shape()), "filter": torch.randn(taps)}
    settings = {name: tuple(draw.integer(1, 1, 2, 2, 3, 5) for _ in range(2)) for name in ("up", "down")}
    margins = tuple(draw.integer(-2, 0, 1, 3, max(taps), max(taps), 13) for _ in range(4))
    settings |= {"padding": margins, "flip_filter": draw.chance(0.5), "gain": draw.number(1, -0.3, 4)}
    if not draw.wild:
        settings["padding"] = tuple(margin + 2 + max(taps) // 2 for margin in margins)
    return drawn_case(visops.upfirdn2d, inputs, ["input"], **settings)


GENERATORS = [draw_upfirdn2d]
FOUR_VALUE_KERNELS = ["_filter"]


def real_layers(sizes):
    shape = sizes.batch, 128, sizes.height + 12, sizes.width + 12
    return [
        _case("filter2d", shape, (4, 4)),
        _case("downsample2d", shape, (4, 4)),
        _case("upsample2d", shape, (12,)),
    ]
