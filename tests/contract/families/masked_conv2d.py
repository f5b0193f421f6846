from functools import partial

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..modules import ModuleCase


def _case(name, channels, weight_shape, mask_shape, share, bias=True, **settings):
    def make():
        inputs = {
            "features": torch.randn(2, channels, 9, 11, dtype=torch.float64),
            "mask": torch.rand(mask_shape) < share,
            "weight": torch.randn(weight_shape, dtype=torch.float64) / 4,
        }
        return inputs | ({"bias": torch.randn(weight_shape[0], dtype=torch.float64)} if bias else {})

    operands = ("features", "weight", "bias")[: 3 if bias else 2]
    call = partial(visops.masked_conv2d, **settings)
    return Case(f"masked_conv2d-{name}", call, make, operands, operands, operands, shared=("weight", "bias"))


CASES = [
    _case("guided_anchors", 19, (70, 19, 3, 3), (2, 9, 11), 0.15, padding=1),
    _case("nearly_dense", 16, (4, 16, 3, 3), (1, 9, 11), 0.97, padding=1),
    _case(
        "strided_groups", 6, (4, 3, 2, 3), (2, 4, 4), 0.5, False, padding=(0, 2), stride=(2, 3), dilation=2, groups=2
    ),
]
RECORDINGS = [Recording("masked_conv2d", visops.masked_conv2d)]
MODULES = [
    ModuleCase(
        "MaskedConv2d",
        lambda: visops.MaskedConv2d(3, 4, 3, padding=1),
        lambda: (torch.randn(2, 3, 5, 6), torch.rand(2, 5, 6) < 0.3),
        ("weight", "bias"),
    )
]
# Calls of the operators that no case reaches.
OTHER_CALLS = [lambda: visops.masked_conv2d(torch.ones(1, 1, 4, 4), torch.zeros(1, 4, 4), torch.ones(1, 1, 3, 3))]


def draw_masked_conv2d(draw):
    shape, weight_shape, size, settings = draw.convolution()
    mask = torch.rand(draw.choice(1, shape[0]), *size) < draw.choice(0, 0.05, 0.5, 1)
    if not draw.wild:
        mask[:, 0, 0] = mask[:, -1, -1] = True
    inputs = {"features": draw.features(*shape), "mask": mask, "weight": torch.randn(weight_shape) / 4}
    if draw.chance(0.5):
        inputs["bias"] = torch.randn(weight_shape[0])
    return drawn_case(visops.masked_conv2d, inputs, ["features", "weight", "bias"], **settings)


GENERATORS = [draw_masked_conv2d]


def real_layers(sizes):
    def make():
        mask = torch.rand(sizes.batch, sizes.height + 1, sizes.width + 1) < 0.1
        return {
            "features": sizes.level(),
            "mask": mask,
            "weight": torch.randn(256, 256, 3, 3),
            "bias": torch.randn(256),
        }

    operands = "features", "weight", "bias"
    return [Case("masked_conv2d", partial(visops.masked_conv2d, padding=1), make, operands, operands)]
