from functools import partial
from math import inf, nan

import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case


def _detections(count, classes=0):
    def make():
        corners = torch.rand(count, 2, dtype=torch.float64) * 60 - 20
        boxes = torch.cat([corners, corners + 10 + torch.rand(count, 2, dtype=torch.float64) * 30], dim=1)
        inputs = {"boxes": boxes, "scores": (torch.randperm(count).double() + 1) / count}
        return inputs | ({"idxs": torch.randint(classes, (count,))} if classes else {})

    return make


def _dets():
    boxes, scores = _detections(40)().values()
    return {"dets": torch.cat([boxes, scores[:, None]], dim=1)}


def _joined_groups(dets, iou_threshold):
    groups = visops.nms_match(dets, iou_threshold)
    return torch.cat([dets.new_zeros(0).long(), *groups]), torch.tensor([len(group) for group in groups])


def _no_boxes(inputs):
    return {"no boxes": {name: tensor[:0] for name, tensor in inputs.items()}}


def _case(name, call, make):
    return Case(name, call, make, _BOTH, _BOTH, odd_inputs=_no_boxes)


_BOTH = ("boxes", "scores")
_BY_CLASS = {"iou_threshold": 0.3, "offset": 1, "score_threshold": 0.1, "max_num": 30}
CASES = [
    _case("nms-plain", partial(visops.nms, iou_threshold=0.4), _detections(70)),
    _case("nms-batched", partial(visops.batched_nms, nms_cfg=_BY_CLASS), _detections(70, 3)),
    Case("soft_nms-gaussian", partial(visops.soft_nms, min_score=0.05, method="gaussian"), _detections(40), _BOTH),
    Case("nms_match-plain", partial(_joined_groups, iou_threshold=0.3), _dets, ("dets",)),
]
WITHOUT = [
    *((prefix, capability) for prefix in ("nms", "soft_nms") for capability in ("vmap", "meta", "autocast")),
    ("soft_nms", "onnx"),
    # The data decides the length of its list.
    *(("nms_match", capability) for capability in ("compile", "export", "onnx")),
]
_OUTPUTS = ("output", "inds")
RECORDINGS = [
    Recording("nms", visops.nms, _OUTPUTS, exact=_OUTPUTS),
    Recording("batched_nms", visops.batched_nms, _OUTPUTS),
    Recording("soft_nms", visops.soft_nms, _OUTPUTS),
    Recording("nms_match", _joined_groups, ("output", "group_sizes")),
]


def _drawn_detections(draw, large):
    # Boxes are this family's vector lanes.
    boxes, scores = _detections(draw.size(draw.channels, large=large))().values()
    scores = scores.mul(4).round() if draw.chance(0.3) else scores
    return {"boxes": draw.positions(boxes, 5), "scores": draw.sprinkled(scores, nan, inf, -inf, -1, chance=0.2)}


def draw_nms(draw):
    inputs = _drawn_detections(draw, [draw.channels + 1024])
    settings = {"iou_threshold": draw.number(0, 0.25, 0.5, 0.7, 1), "offset": draw.integer(0, 1)}
    settings |= {"score_threshold": draw.number(0, 0, 0.3), "max_num": draw.integer(-1, -1, 1, 20)}
    if draw.chance(0.5):
        return drawn_case(visops.nms, inputs, _BOTH, **settings)
    classes = torch.randint(draw.choice(1, 3, 80), inputs["scores"].shape)
    inputs["idxs"] = draw.sprinkled(classes, -1, 2**62, -(2**63), chance=0.3)
    return drawn_case(visops.batched_nms, inputs, _BOTH, nms_cfg=settings)


def draw_soft_nms(draw):
    settings = {"iou_threshold": draw.number(0.25, 0.5), "sigma": draw.number(0.1, 0.5), "offset": draw.integer(0, 1)}
    settings |= {"min_score": draw.number(1e-3, 0.3), "method": draw.choice("naive", "linear", "gaussian")}
    return drawn_case(visops.soft_nms, _drawn_detections(draw, []), _BOTH, (), **settings)


def draw_nms_match(draw):
    boxes, scores = _drawn_detections(draw, []).values()
    inputs = {"dets": torch.cat([boxes, scores[:, None]], dim=1)}
    return drawn_case(_joined_groups, inputs, ["dets"], (), iou_threshold=draw.number(0, 0.25, 0.5))


GENERATORS = [draw_nms, draw_soft_nms, draw_nms_match]


def _call_as_a_plain_call_does():
    torch.ops.visops.nms_detections(torch.tensor([[0.0, 0, 2, 2]] * 3), torch.rand(3), None, 0.5, 0, 0.0, -1)


OTHER_CALLS = [_call_as_a_plain_call_does]
SCATTERED_KERNELS = ["_make_keys", "_line_up", "_settle", "_list_kept"]


def real_layers(sizes):
    count, by_class = 100 * sizes.boxes, partial(visops.batched_nms, nms_cfg=_BY_CLASS)
    return [
        _case("nms", partial(visops.nms, iou_threshold=0.7), _detections(count)),
        Case("nms-batched", by_class, _detections(count, 80), _BOTH),
    ]
