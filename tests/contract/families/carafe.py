from functools import partial
from math import inf, nan

import torch

import visops

from ..cases import Case, Recording, recorded_module
from ..drawing import drawn_case
from ..limits import large_call
from ..modules import ModuleCase

_BOTH = ("features", "masks")


def _odd_inputs(inputs):
    features, masks = inputs["features"].clone(), inputs["masks"].clone()
    features[0, 0, 0, 1], masks[1, 0, 0] = inf, nan
    return {"values that are not finite": {"features": features, "masks": masks}}


def _case(name, shape, kernel_size, group_size, scale_factor):
    def make():
        size = (side * scale_factor for side in shape[2:])
        masks = torch.randn(shape[0], group_size * kernel_size**2, *size, dtype=torch.float64)
        return {"features": torch.randn(shape, dtype=torch.float64), "masks": masks}

    call = partial(visops.carafe, kernel_size=kernel_size, group_size=group_size, scale_factor=scale_factor)
    return Case(f"carafe-{name}", call, make, _BOTH, _BOTH, _BOTH, odd_inputs=_odd_inputs)


CASES = [_case("doubled", (2, 19, 4, 9), 3, 1, 2), _case("groups", (2, 6, 3, 5), 5, 2, 3)]
_GRADIENTS = {name: f"grad_{name}" for name in _BOTH}
RECORDINGS = [
    Recording("carafe", visops.carafe, gradients=_GRADIENTS),
    Recording("carafe_naive", visops.carafe_naive, gradients=_GRADIENTS),
    recorded_module("CARAFEPack", "x"),
]
_KEYS = tuple(f"{layer}.{key}" for layer in ("channel_compressor", "content_encoder") for key in ("weight", "bias"))
MODULES = [
    ModuleCase("CARAFE", lambda: visops.CARAFE(3, 1, 2), lambda: tuple(CASES[0].inputs().values())),
    ModuleCase("CARAFENaive", lambda: visops.CARAFENaive(3, 1, 2), lambda: tuple(CASES[0].inputs().values())),
    ModuleCase("CARAFEPack", lambda: visops.CARAFEPack(19, 2, 3), lambda: (torch.randn(2, 19, 4, 5),), _KEYS),
]
LIMITS = [
    large_call(
        "carafe",
        partial(visops.carafe, kernel_size=5, group_size=1, scale_factor=2),
        lambda scale: (torch.randn(1, 128, scale(104), 168), torch.rand(1, 25, 2 * scale(104), 336)),
    )
]


def draw_carafe(draw):
    batch, channels, height, width = draw.map_shape()
    side, groups, scale = (
        draw.choice(1, 3, 3, *[] if draw.small else [5, 7]),
        draw.choice(1, 1, 2),
        draw.choice(1, 2, 2, 3),
    )
    height, width = min(height, 40), min(width, 40)
    inputs = {
        "features": draw.features(batch, groups * channels, height, width),
        "masks": draw.features(batch, groups * side * side, height * scale, width * scale),
    }
    settings = {"kernel_size": side, "group_size": groups, "scale_factor": scale}
    return drawn_case(visops.carafe, inputs, _BOTH, **{name: draw.integer(value) for name, value in settings.items()})


GENERATORS = [draw_carafe]


def real_layers(sizes):
    def make():
        features = sizes.level()
        return {"features": features, "masks": torch.rand(sizes.batch, 25, *(2 * side for side in features.shape[2:]))}

    return [Case("carafe", partial(visops.carafe, kernel_size=5, group_size=1, scale_factor=2), make, _BOTH, _BOTH)]
