from functools import partial

import torch

import visops
from visops.compat import torchvision

from ..cases import Case, Recording
from ..drawing import drawn_case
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
    return Case(f"deform_conv2d-{name}", call, make, features, (*linear, "offset"), linear, shared=("weight", "bias"))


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


def _drawn_inputs(draw):
    shape, weight_shape, size, settings = draw.convolution()
    deform_groups = draw.choice(*(count for count in (1, 2, 3, 4) if shape[1] % count == 0))
    taps = deform_groups * weight_shape[2] * weight_shape[3]
    offset = torch.randn(shape[0], 2 * taps, *size, dtype=torch.float64) * draw.choice(0, 1, 1, 5)
    inputs = {"input": draw.features(*shape), "offset": draw.positions(offset), "weight": torch.randn(weight_shape) / 4}
    inputs["mask"] = torch.rand(shape[0], taps, *size)
    if draw.chance(0.5):
        inputs["bias"] = torch.randn(weight_shape[0])
    return inputs, settings, deform_groups


_FEATURES = "input", "weight", "bias"


def draw_deform_conv2d(draw):
    inputs, settings, deform_groups = _drawn_inputs(draw)
    function = visops.modulated_deform_conv2d
    if draw.chance(0.4):
        function, inputs = visops.deform_conv2d, {name: inputs[name] for name in ("input", "offset", "weight")}
    return drawn_case(function, inputs, _FEATURES, inputs, deform_groups=draw.integer(deform_groups), **settings)


def draw_torchvision_deform_conv2d(draw):
    inputs, settings, _ = _drawn_inputs(draw)
    del settings["groups"]
    return drawn_case(torchvision.deform_conv2d, inputs, inputs, **settings)


GENERATORS = [draw_deform_conv2d, draw_torchvision_deform_conv2d]


def _call_by_torchvisions_rules():
    inputs = torch.randn(1, 2, 4, 5), torch.randn(1, 4, 4, 4), torch.randn(3, 2, 1, 2)
    torchvision.deform_conv2d(*(tensor.requires_grad_() for tensor in inputs)).sum().backward()


OTHER_CALLS = [_call_by_torchvisions_rules]


def real_layers(sizes):
    def layer(name, channels, groups, deform_groups):
        def make():
            size = sizes.height, sizes.width
            return {
                "input": torch.randn(sizes.batch, channels, *size),
                "offset": torch.randn(sizes.batch, 18 * deform_groups, *size),
                "mask": torch.rand(sizes.batch, 9 * deform_groups, *size),
                "weight": torch.randn(channels, channels // groups, 3, 3),
                "bias": torch.randn(channels),
            }

        call = partial(visops.modulated_deform_conv2d, padding=1, groups=groups, deform_groups=deform_groups)
        operands = "input", "weight", "bias"
        return Case(f"deform_conv2d-{name}", call, make, operands, (*operands, "offset", "mask"))

    return [layer("resnet", 256, 1, 1), layer("resnext", 256, 32, 1), layer("edvr", 64, 1, 8)]
