from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case

_BOTH = ("input", "bias")


def _make():
    inputs = {"input": torch.randn(2, 19, 5, 7, dtype=torch.float64), "bias": torch.randn(19, dtype=torch.float64)}
    return inputs | {"filter_up": torch.rand(6) / 3, "filter_down": torch.rand(3, 4) / 6}


_call = partial(visops.filtered_lrelu, up=2, down=2, padding=(3, 2), clamp=50)
CASES = [Case("filtered_lrelu", _call, _make, _BOTH, _BOTH, _BOTH, shared=("bias", "filter_up", "filter_down"))]
RECORDINGS = [Recording("filtered_lrelu", visops.filtered_lrelu, gradients={name: f"grad_{name}" for name in _BOTH})]


def draw_filtered_lrelu(draw):
    inputs = {"input": draw.features(*draw.map_shape()), "bias": draw.features(draw.channels)}
    inputs |= {name: torch.rand(draw.size(1, 4, 6)) for name in ("filter_up", "filter_down") if draw.chance(0.8)}
    settings = {"up": draw.integer(1, 2), "down": draw.integer(1, 2), "padding": draw.integer(5, 6)}
    settings |= {"gain": draw.number(1, 1.4), "slope": draw.number(0, 0.2), "clamp": draw.clamp(*inputs.values())}
    return drawn_case(visops.filtered_lrelu, inputs, ["input"], _BOTH, **settings)


GENERATORS = [draw_filtered_lrelu]
