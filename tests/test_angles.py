"""The manual's conversions of other libraries' boxes give the corners that those libraries draw."""

import ast
import math
import re
from types import SimpleNamespace

import cv2
import numpy as np
import shapely
import torch
import torchvision

import visops

from .processes import ROOT, python
from .tiers import since, slow

PAGE = (ROOT / "docs" / "operators" / "rotated-boxes.md").read_text("utf-8")
BOX = [30.0, 24, 28, 6]


def _converted(library, **names):
    return eval(
        re.search(rf"^\| {library}.*\| `(.*)` \|$", PAGE, re.MULTILINE)[1], {"math": math, "torch": torch} | names
    )


def _assert_same_shape(boxes, corners):
    """By the overlap with a probe that a mirrored box would miss, and by a crop of the drawn shape."""
    corners = np.float32(corners).reshape(4, 2)
    probe = torch.tensor([[*(0.8 * corners[0] + 0.2 * np.float32(BOX[:2])), 0.2, 0.2, 0]]).float()
    assert visops.box_iou_rotated(probe, boxes, "iof").item() > 0.999
    assert visops.box_iou_rotated(probe, boxes, "iof", clockwise=False).item() == 0
    drawn = torch.from_numpy(shapely.contains_xy(shapely.Polygon(corners), *np.mgrid[:48, :64][::-1] + 0.5)).float()[
        None, None
    ]
    assert visops.roi_align_rotated(drawn, [boxes], 1, 1, clockwise=True) > 0.9
    assert visops.roi_align_rotated(drawn, [boxes], 1, 1) < 0.4


def test_opencv():
    rect = BOX[:2], BOX[2:], 35.0
    _assert_same_shape(_converted("OpenCV", rect=rect), cv2.boxPoints(rect))
    _assert_same_shape(_converted("OpenCV", rect=cv2.minAreaRect(cv2.boxPoints(rect))), cv2.boxPoints(rect))


@since("2.8", "torchvision has no rotated boxes")
def test_torchvision():
    boxes = torch.tensor([[*BOX, 35]])
    _assert_same_shape(_converted("detectron2", boxes=boxes), torchvision.ops.box_convert(boxes, "cxcywhr", "xyxyxyxy"))


def test_detectron2():
    """Its documentation puts a box's corner ``(xx, yy)`` at ``(yy sin + xx cos + xc, yy cos - xx sin + yc)``."""
    cos, sin = math.cos(math.radians(35)), math.sin(math.radians(35))
    corners = [
        (yy * sin + xx * cos + 30, yy * cos - xx * sin + 24) for xx, yy in ((-14, -3), (14, -3), (14, 3), (-14, 3))
    ]
    _assert_same_shape(_converted("detectron2", boxes=torch.tensor([[*BOX, 35]])), corners)


@slow
def test_ultralytics(tmp_path):
    """Only its one function runs, since importing the package writes settings and looks for a network."""
    python("-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", tmp_path, "ultralytics==8.3.100")
    module = ast.parse((tmp_path / "ultralytics" / "utils" / "ops.py").read_text("utf-8"))
    names = {"torch": torch, "np": np}
    module.body = [node for node in module.body if getattr(node, "name", "") == "xywhr2xyxyxyxy"]
    exec(compile(module, "ops.py", "exec"), names)
    obb = SimpleNamespace(xywhr=torch.tensor([[*BOX, 0.6]]))
    _assert_same_shape(_converted("Ultralytics", obb=obb), names["xywhr2xyxyxyxy"](obb.xywhr))
