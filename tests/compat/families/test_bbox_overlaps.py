import torch
from mmcv import ops

from ...contract.cases import random_rois
from ..entry_points import EntryPoint


def _boxes():
    return [random_rois(count, 1, 9, 9)[:, 1:].float() for count in (5, 7)]


def _arguments():
    return dict(zip(("bboxes1", "bboxes2"), _boxes(), strict=True)) | {
        "ious": torch.rand(5, 7),
        "mode": 0,
        "aligned": False,
        "offset": 1,
    }


ENTRY_POINTS = [EntryPoint("bbox_overlaps", _arguments, "ious")]
LAYERS = {"mmcv.bbox_overlaps": (ops.bbox_overlaps, _boxes)}
