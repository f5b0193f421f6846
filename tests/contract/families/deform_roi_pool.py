from functools import partial
from math import inf, nan

import torch

import visops

from ..cases import Case, Recording, pooling_inputs, random_rois, recorded_module
from ..drawing import drawn_case
from ..limits import pooling_limits
from ..modules import ModuleCase

_BOTH = ("input", "offset")


def _odd_inputs(inputs):
    offset = inputs["offset"].clone()
    offset[:3, 0, 0, 0] = torch.tensor([nan, inf, 1e30])
    return {"awkward offsets": inputs | {"offset": offset}}


def _case(name, channels, output_size, sampling_ratio):
    def make():
        return pooling_inputs("input", channels)() | {"offset": torch.randn(5, 2, *output_size, dtype=torch.float64)}

    settings = {"output_size": output_size, "spatial_scale": 0.5, "sampling_ratio": sampling_ratio, "gamma": 0.2}
    call = partial(visops.deform_roi_pool, **settings)
    return Case(f"deform_roi_pool-{name}", call, make, ("input",), _BOTH, ("input",), odd_inputs=_odd_inputs)


_unmoved = partial(visops.deform_roi_pool, offset=None, output_size=(2, 3), spatial_scale=0.5)
CASES = [
    _case("adaptive", 19, (2, 3), 0),
    _case("box_head", 80, (3, 2), 2),
    Case("deform_roi_pool-unmoved", _unmoved, pooling_inputs("input", 19), ("input",), ("input",), ("input",)),
]
RECORDINGS = [
    Recording("deform_roi_pool", visops.deform_roi_pool, gradients={name: f"grad_{name}" for name in _BOTH}),
    recorded_module("DeformRoIPoolPack", "input", "rois"),
    recorded_module("ModulatedDeformRoIPoolPack", "input", "rois"),
]


def _keys(name, *layers):
    return tuple(f"{name}.{layer}.{key}" for layer in layers for key in ("weight", "bias"))


def _pack(name, keys):
    return ModuleCase(
        name, lambda: getattr(visops, name)(2, 19, 8, 0.5), lambda: tuple(CASES[2].inputs().values()), keys
    )


MODULES = [
    ModuleCase("DeformRoIPool", lambda: visops.DeformRoIPool((2, 3), 0.5), lambda: tuple(CASES[0].inputs().values())),
    _pack("DeformRoIPoolPack", _keys("offset_fc", 0, 2, 4)),
    _pack("ModulatedDeformRoIPoolPack", _keys("offset_fc", 0, 2, 4) + _keys("mask_fc", 0, 2)),
]


def draw_deform_roi_pool(draw):
    shape, scale, bins = (
        draw.map_shape(),
        draw.choice(1.0, 0.5, 0.3),
        (draw.size(1, 2, large=[7]), draw.size(1, 3, large=[14])),
    )
    features = draw.features(*shape)
    # An ordinary box sets the scale of errors. A huge one's result is a few samples of 10^8, which rounding places.
    ordinary = random_rois(1, 1, *shape[2:], scale)
    inputs = {"input": features, "rois": torch.cat([draw.rois(shape[0], *shape[2:], scale), ordinary])}
    settings = {"output_size": bins, "spatial_scale": draw.number(scale), "gamma": draw.number(0.1, 0.5)}
    if draw.chance(0.9):
        inputs["offset"] = draw.positions(torch.randn(len(inputs["rois"]), 2, *bins, dtype=torch.float64), 1)
    else:
        settings["offset"] = None
    return drawn_case(
        visops.deform_roi_pool, inputs, ["input"], _BOTH, sampling_ratio=draw.integer(0, 0, 1, 2, 3), **settings
    )


def _slightly_moved(features, rois, output_size, spatial_scale=1.0, sampling_ratio=0):
    """Each bin moves alike, so that a box's result does not depend on the others."""
    settings = spatial_scale, sampling_ratio
    offset = features.new_full((), 0.0625) if isinstance(features, torch.Tensor) else None
    unmoved = visops.deform_roi_pool(features, rois, None, output_size, *settings)
    return visops.deform_roi_pool(
        features, rois, offset.expand(len(unmoved), 2, *unmoved.shape[2:]), output_size, *settings
    )


GENERATORS = [draw_deform_roi_pool]
BLURS_FAR_BOXES = ["triton"]
POOLINGS = {"deform_roi_pool": _slightly_moved}
LIMITS = [
    pooling_limits(
        "deform_roi_pool", lambda x, rois, side, ratio: _slightly_moved(x, rois, side, 1, min(ratio, 16)), 512
    )
]
LONGEST_SIDES = {"deform_roi_pool": 512}
FOUR_VALUE_KERNELS = ["_offset_gradients"]


def real_layers(sizes):
    boxes = sizes.pooling("", None)

    def make():
        return boxes.make() | {"offset": torch.randn(sizes.boxes, 2, 7, 7)}

    return [Case("deform_roi_pool", partial(visops.deform_roi_pool, output_size=7), make, ("input",), _BOTH)]
