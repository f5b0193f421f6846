from functools import partial

import torch

import visops

from ..cases import Case, Recording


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
    return torch.cat(groups), torch.tensor([len(group) for group in groups])


_BOTH = ("boxes", "scores")
_BY_CLASS = {"iou_threshold": 0.3, "offset": 1, "score_threshold": 0.1, "max_num": 30}
CASES = [
    Case("nms-plain", partial(visops.nms, iou_threshold=0.4), _detections(70), _BOTH, _BOTH),
    Case("nms-batched", partial(visops.batched_nms, nms_cfg=_BY_CLASS), _detections(70, 3), _BOTH, _BOTH),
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
