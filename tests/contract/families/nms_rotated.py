from functools import partial
from math import inf, nan

import torch

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case

_BOTH = "dets", "scores"


def _case(name, make, count=50, classes=0, **settings):
    def inputs():
        labels = {"labels": torch.randint(classes, (count,))} if classes else {}
        return {"dets": make(count), "scores": (torch.randperm(count).double() + 1) / count} | labels

    return Case(
        name, partial(getattr(visops, name.partition("-")[0]), iou_threshold=0.2, **settings), inputs, _BOTH, _BOTH
    )


CASES = [
    _case("nms_rotated-plain", shapes.boxes),
    _case("nms_rotated-by_class", shapes.boxes, classes=3, clockwise=False),
    _case("nms_quadri", shapes.polygons, 24, 2),
]
WITHOUT = [(name, what) for name in ("nms_rotated", "nms_quadri") for what in ("vmap", "meta", "autocast", "onnx")]
_OUTPUTS = "output0", "output1"
RECORDINGS = [
    Recording(name, getattr(visops, name), _OUTPUTS, exact=_OUTPUTS) for name in ("nms_rotated", "nms_quadri")
]


def draw_nms_rotated(draw):
    function, make = draw.choice((visops.nms_rotated, shapes.boxes), (visops.nms_quadri, shapes.polygons))
    dets = shapes.drawn_rows(draw, make, draw.size(draw.channels, large=[draw.channels + 1024]))
    scores = draw.sprinkled(torch.rand(len(dets)).double(), nan, inf, -inf, -1, chance=0.2)
    inputs = {"dets": dets, "scores": scores.mul(4).round() if draw.chance(0.3) else scores}
    if draw.chance(0.5):
        inputs["labels"] = draw.sprinkled(torch.randint(3, scores.shape), -1, 2**62, chance=0.3)
    # No ratio of small whole numbers is as close to these as rounding reaches.
    return drawn_case(function, inputs, _BOTH, iou_threshold=draw.setting(0.1037, 0.3141, 1, wild=[-1, nan, inf, "1"]))


GENERATORS = [draw_nms_rotated]


def real_layers(sizes):
    return [
        _case("nms_rotated", shapes.boxes, 100 * sizes.boxes, 15),
        _case("nms_quadri", shapes.polygons, 100 * sizes.boxes),
    ]
