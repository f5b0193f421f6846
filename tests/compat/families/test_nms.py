import pytest
import torch
from mmcv import ops
from torch.fx.experimental.proxy_tensor import make_fx

from visops.compat import torchvision

from ...contract.cases import random_rois
from ..entry_points import EntryPoint


def _arguments():
    values = {"boxes": random_rois(6, 1, 9, 9)[:, 1:].float(), "scores": torch.rand(6), "dets": torch.rand(6, 5)}
    return values | {"iou_threshold": 0.3, "sigma": 0.5, "min_score": 0.0, "method": 1, "offset": 0}


def _detections():
    return random_rois(20, 1, 9, 9)[:, 1:].float(), torch.rand(20), torch.randint(2, (20,))


def _joined_groups(*args):
    groups = ops.nms_match(*args)
    return torch.cat(groups), torch.tensor([len(group) for group in groups])


ENTRY_POINTS = [
    EntryPoint("nms", _arguments),
    EntryPoint("softnms", _arguments, "dets", refusals=[({"method": 3}, ValueError, "method must be 0")]),
    EntryPoint("nms_match", _arguments, traces=False),
]
OTHER_CALLS = {
    "mmcv.nms": (lambda boxes, scores, _: ops.nms(boxes, scores, 0.3), _detections),
    "mmcv.soft_nms": (lambda boxes, scores, _: ops.soft_nms(boxes, scores, min_score=0.2), _detections),
    "mmcv.batched_nms": (lambda *tensors: ops.batched_nms(*tensors, {"iou_threshold": 0.3}), _detections),
    "torchvision.nms": (lambda boxes, scores, _: torchvision.nms(boxes, scores, 0.3), _detections),
    "torchvision.batched_nms": (lambda b, s, labels: torchvision.batched_nms(b, s, labels, 0.3), _detections),
}
# Wrappers that read a size which the data decides. On real tensors, make_fx takes all sizes for constants.
READS_A_SIZE = ["mmcv.soft_nms"]
WRAPPERS = {"nms_match": _joined_groups}


@pytest.mark.parametrize("trace", [lambda function, dets: make_fx(function)(dets), torch.jit.trace], ids=["fx", "jit"])
def test_nms_match_refuses_to_become_a_constant(trace):
    boxes, scores, _ = _detections()
    with pytest.raises(NotImplementedError, match="nms_match"):
        trace(lambda dets: ops.nms_match(dets, 0.3)[0], torch.cat([boxes, scores[:, None]], dim=1))
