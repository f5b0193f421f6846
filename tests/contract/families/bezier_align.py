from math import inf, nan

import torch

import visops

from ..cases import Case, Recording, pooling_inputs
from ..drawing import drawn_case
from ..limits import pooling_limits
from ..modules import ModuleCase


def curves_around(rois, wobble=0.0):
    """Control points along the top and bottom of boxes, each moved by this much noise."""
    x1, y1, x2, y2 = rois[:, 1:, None].unbind(1)
    x = x1 + (x2 - x1) * rois.new_tensor([0, 1, 2, 3, 3, 2, 1, 0]) / 3
    points = torch.stack([x, torch.cat([y1.expand(-1, 4), y2.expand(-1, 4)], dim=1)], dim=2).flatten(1)
    return torch.cat([rois[:, :1], points + wobble * torch.randn_like(points)], dim=1)


def _pooling(**settings):
    return lambda input, rois: visops.bezier_align(input, rois, **settings)


def _odd_inputs(inputs):
    rois = inputs["rois"].clone()
    rois[0, 4], rois[1, 13], rois[2, 1:] = nan, inf, 3
    return {"awkward curves": inputs | {"rois": rois}}


def _case(name, channels, **settings):
    def make():
        inputs = pooling_inputs("input", channels)()
        return inputs | {"rois": curves_around(inputs["rois"], 3)}

    call = _pooling(spatial_scale=0.5, **settings)
    return Case(f"bezier_align-{name}", call, make, ("input",), ("input",), ("input",), odd_inputs=_odd_inputs)


CASES = [
    _case("adaptive", 19, output_size=(2, 5)),
    _case("unaligned", 80, output_size=(3, 4), sampling_ratio=2, aligned=False),
]
RECORDINGS = [Recording("bezier_align", visops.bezier_align, gradients={"input": "grad_input"})]
MODULES = [ModuleCase("BezierAlign", lambda: visops.BezierAlign(2, 0.5, 0), lambda: tuple(CASES[0].inputs().values()))]


def draw_bezier_align(draw):
    shape, scale = draw.map_shape(), draw.choice(1.0, 0.5, 0.3)
    curves = curves_around(draw.rois(shape[0], *shape[2:], scale), draw.choice(0, 1, 5))
    settings = {"output_size": draw.output_size(), "spatial_scale": draw.number(scale), "aligned": draw.chance(0.5)}
    call = _pooling(sampling_ratio=draw.integer(0, 0, 1, 2, 3), **settings)
    return drawn_case(call, {"input": draw.features(*shape), "rois": curves}, ["input"])


GENERATORS = [draw_bezier_align]
BLURS_FAR_BOXES = ["triton"]
LIMITS = [
    pooling_limits(
        "bezier_align", lambda x, rois, side, n: visops.bezier_align(x, curves_around(rois), side, 1, min(n, 16)), 512
    )
]


def real_layers(sizes):
    return [
        sizes.pooling(
            "bezier_align", lambda x, rois, size: visops.bezier_align(x, curves_around(rois), size), output_size=(8, 32)
        )
    ]
