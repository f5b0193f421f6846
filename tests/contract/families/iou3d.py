import torch

import visops

from .. import shapes
from ..cases import Case, Recording
from ..drawing import drawn_case


def _case(function, make):
    def call(boxes, scores):
        return function(boxes, scores, 0.2)

    def inputs():
        return {"boxes": make(30), "scores": (torch.randperm(30).double() + 1) / 30}

    return Case(function.__name__, call, inputs, ("boxes", "scores"))


CASES = [
    *(_case(function, shapes.solids) for function in (visops.nms3d, visops.nms3d_normal)),
    *(
        _case(function, lambda count: shapes.by_corners(shapes.boxes(count)))
        for function in (visops.nms_bev, visops.nms_normal_bev)
    ),
]
WITHOUT = [(case.name, what) for case in CASES for what in ("vmap", "meta", "autocast")]
WITHOUT += [("nms3d", "onnx"), ("nms_bev", "onnx")]
# The operator that refuses.
RUNS_ON = dict.fromkeys(("nms3d", "nms3d_normal", "nms_bev"), "nms_rotated")
RECORDINGS = [Recording(case.name, getattr(visops, case.name)) for case in CASES]


def draw_nms3d(draw):
    boxes = shapes.drawn_rows(draw, shapes.solids)
    inputs = {"boxes": boxes, "scores": torch.rand(len(boxes)).mul(8).round().double()}
    threshold = draw.setting(0.1037, 0.3141, wild=[-1, torch.nan, "1"])
    return drawn_case(draw.choice(visops.nms3d, visops.nms3d_normal), inputs, list(inputs), (), iou_threshold=threshold)


GENERATORS = [draw_nms3d]
