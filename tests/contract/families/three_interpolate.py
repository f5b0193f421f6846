import torch

import visops

from .. import clouds
from ..cases import Case, Recording
from ..drawing import drawn_case

_NAME, _BOTH = "three_interpolate", ("features", "weight")


def _make():
    indices = torch.randint(11, (2, 150, 3), dtype=torch.int32)
    return {
        "features": torch.randn(2, 37, 11).double(),
        "indices": indices,
        "weight": torch.rand(indices.shape).double(),
    }


CASES = [Case(_NAME, visops.three_interpolate, _make, _BOTH, _BOTH, _BOTH)]
WITHOUT = [(_NAME, "autocast")]
RECORDINGS = [Recording(_NAME, visops.three_interpolate, gradients={"features": "grad_features"})]


def draw_three_interpolate(draw):
    batch, sources, targets = draw.size(1, 3), draw.size(1, 9, 40, 300), draw.size(1, 7, 33, 300)
    inputs = {
        "features": draw.features(batch, draw.channels, sources),
        "indices": clouds.drawn_indices(draw, sources, batch, targets, 3),
        "weight": draw.features(batch, targets, 3),
    }
    return drawn_case(visops.three_interpolate, inputs, _BOTH[: draw.choice(1, 2)], _BOTH)


GENERATORS = [draw_three_interpolate]
