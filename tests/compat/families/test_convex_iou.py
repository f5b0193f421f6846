"""The entry points of RepPoints' operators."""

import torch

from ...contract import shapes
from ..entry_points import EntryPoint


def _arguments(output=(5, 19)):
    values = {
        "pointsets": shapes.pointsets(5).float(),
        "polygons": shapes.polygons(5).float(),
        "points": 2 + 6 * torch.rand(30, 2),
    }
    return values | {"ious": torch.rand(5, 5), "output": torch.rand(output)}


ENTRY_POINTS = [
    EntryPoint("convex_iou", _arguments, "ious"),
    EntryPoint("convex_giou", _arguments, "output"),
    EntryPoint("min_area_polygons", _arguments, "polygons"),
    EntryPoint("points_in_polygons_forward", lambda: _arguments((30, 5)), "output"),
]
