from functools import partial

import torch

import visops

from ..cases import Case, recorded_module
from ..drawing import drawn_case
from ..limits import large_call
from ..modules import ModuleCase

_BOTH = ("input1", "input2")


def _case(name, shape, **settings):
    def make():
        return {name: torch.randn(shape, dtype=torch.float64) for name in _BOTH}

    call = partial(visops.correlation, **settings)
    return Case(f"correlation-{name}", call, make, _BOTH, _BOTH, _BOTH, keeps_layout=False)


CASES = [
    _case("pwc", (2, 19, 5, 18), max_displacement=1),
    _case("flownet", (2, 40, 7, 6), max_displacement=2, dilation_patch=2),
    _case(
        "patches", (2, 3, 7, 9), kernel_size=(3, 2), stride=(2, 1), padding=1, dilation=(1, 2), dilation_patch=(1, 3)
    ),
]
RECORDINGS = [recorded_module("Correlation", *_BOTH)]
MODULES = [
    ModuleCase("Correlation", lambda: visops.Correlation(3, padding=1), lambda: tuple(CASES[0].inputs().values()))
]
LIMITS = [
    large_call(
        "correlation",
        partial(visops.correlation, max_displacement=10, dilation_patch=2),
        lambda scale: (torch.randn(1, 256, scale(48), 64), torch.randn(1, 256, scale(48), 64)),
    )
]


def draw_correlation(draw):
    shape = draw.map_shape()
    inputs = {name: draw.features(*shape[:2], min(shape[2], 40), shape[3]) for name in _BOTH}
    settings = {"max_displacement": draw.integer(0, 1, 2, *[] if draw.small else [4, 8])}
    pairs = {"dilation_patch": (1, 1, 2, 3, 50)}
    if draw.chance(0.3):
        pairs |= {"kernel_size": (1, 2, 3), "stride": (1, 2), "padding": (2, 3), "dilation": (1, 2)}
    settings |= {name: (draw.integer(*usual), draw.choice(*usual)) for name, usual in pairs.items()}
    return drawn_case(visops.correlation, inputs, _BOTH, **settings)


GENERATORS = [draw_correlation]


def real_layers(sizes):
    def case(name, channels, **settings):
        def make():
            return {name: sizes.level(channels=channels) for name in _BOTH}

        return Case(f"correlation-{name}", partial(visops.correlation, **settings), make, _BOTH, _BOTH)

    return [case("pwc", 32, max_displacement=4), case("flownet", 256, max_displacement=10, dilation_patch=2)]
