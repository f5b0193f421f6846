from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..modules import ModuleCase


def _case(name, channels, weight_shape, size, modulated, deform_groups=1, **settings):
    def make():
        taps = deform_groups * weight_shape[2] * weight_shape[3]
        inputs = {
            "input": torch.randn(2, channels, 5, 7, dtype=torch.float64),
            "offset": torch.randn(2, 2 * taps, *size, dtype=torch.float64) * 1.5,
            "weight": torch.randn(weight_shape, dtype=torch.float64) / 4,
        }
        if modulated:
            inputs["mask"] = torch.rand(2, taps, *size, dtype=torch.float64)
            inputs["bias"] = torch.randn(weight_shape[0], dtype=torch.float64)
        return inputs

    function = visops.modulated_deform_conv2d if modulated else visops.deform_conv2d
    call = partial(function, deform_groups=deform_groups, **settings)
    features = ("input", "weight", "bias") if modulated else ("input", "weight")
    linear = (*features, "mask") if modulated else features
    return Case(f"deform_conv2d-{name}", call, make, features, (*linear, "offset"), linear)


CASES = [
    _case("modulated", 19, (21, 19, 2, 1), (6, 9), True, padding=1),
    _case(
        "strided_groups", 6, (4, 3, 1, 2), (3, 3), False, 3, padding=(0, 2), stride=(2, 3), dilation=(1, 2), groups=2
    ),
]
RECORDINGS = [
    Recording(call.__name__, call, gradients={name: f"grad_{name}" for name in names})
    for call, names in (
        (visops.deform_conv2d, ("input", "offset", "weight")),
        (visops.modulated_deform_conv2d, ("input", "offset", "mask", "weight", "bias")),
    )
]


def _module(name, plane_counts, *state_keys):
    def build():
        module = getattr(visops, name)(4, 6, 3, padding=1, groups=2)
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter, std=0.2)
        return module

    return ModuleCase(name, build, lambda: tuple(torch.randn(2, n, 5, 6) for n in (4, *plane_counts)), state_keys)


_PREDICTOR = "conv_offset.weight", "conv_offset.bias"
MODULES = [
    _module("DeformConv2d", [18], "weight"),
    _module("ModulatedDeformConv2d", [18, 9], "weight", "bias"),
    _module("DeformConv2dPack", [], "weight", *_PREDICTOR),
    _module("ModulatedDeformConv2dPack", [], "weight", "bias", *_PREDICTOR),
]
