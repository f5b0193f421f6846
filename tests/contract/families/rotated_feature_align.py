from functools import partial

import torch

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case
from ..limits import large_call

_NAME, _MAP = "rotated_feature_align", ("features",)


def _boxes(batch, height, width):
    """At a scale of 0.5. Some reach beyond the map."""
    return (torch.rand(batch, height, width, 5).double() * 1.4 - 0.2) * torch.tensor([2 * height, 2 * width, 9, 9, 7])


def _odd_inputs(inputs):
    return {"awkward boxes": inputs | shapes.awkward_rows({"best_rbboxes": inputs["best_rbboxes"]})["awkward rows"]}


def _case(name, shape, points):
    def inputs():
        return {"features": torch.randn(shape).double(), "best_rbboxes": _boxes(shape[0], *shape[2:])}

    call = partial(visops.rotated_feature_align, spatial_scale=0.5, points=points)
    return Case(f"{_NAME}-{name}", call, inputs, _MAP, _MAP, _MAP, odd_inputs=_odd_inputs)


CASES = [_case("corners", (2, 19, 6, 7), 5), _case("centres", (2, 80, 11, 13), 1)]
RECORDINGS = [Recording(_NAME, visops.rotated_feature_align, gradients={"features": "grad_features"})]


def draw_rotated_feature_align(draw):
    shape = draw.map_shape()
    boxes = _boxes(shape[0], *shape[2:])
    boxes[..., :2], boxes[..., 4] = (
        draw.positions(boxes[..., :2].clone(), 1),
        draw.sprinkled(boxes[..., 4], torch.nan, 1e9, chance=0.2),
    )
    inputs = {"features": draw.features(*shape), "best_rbboxes": boxes.flatten(0, draw.choice(0, 1, 2))}
    scale = draw.setting(0.5, wild=[0.0, -1.0, 1e-30, 1e300, torch.nan, "1"])
    return drawn_case(visops.rotated_feature_align, inputs, _MAP, spatial_scale=scale, points=draw.integer(1, 5))


GENERATORS = [draw_rotated_feature_align]
LIMITS = [
    large_call(
        _NAME,
        partial(visops.rotated_feature_align, spatial_scale=0.5, points=5),
        lambda scale: (torch.ones(2, scale(256), scale(128), scale(128)), _boxes(2, scale(128), scale(128)).float()),
    )
]
FOUR_VALUE_KERNELS = ["_align"]


def real_layers(sizes):
    return [_case(str(points), (sizes.batch, 256, sizes.height, sizes.width), points) for points in (1, 5)]
