"""Shapely's answers in float64, and seeded pairs of boxes that aim at trouble."""

import numpy as np
import shapely
import torch
from torch import pi


def corners_of(boxes):
    """``(n, 8)`` in float64."""
    x, y, w, h, angle = boxes.double()[:, :5, None].unbind(1)
    along, across = w * torch.tensor([0.5, 0.5, -0.5, -0.5]), h * torch.tensor([-0.5, 0.5, 0.5, -0.5])
    xs, ys = x + along * angle.cos() - across * angle.sin(), y + along * angle.sin() + across * angle.cos()
    return torch.stack([xs, ys], dim=2).flatten(1)


def polygons_of(rows):
    """Boxes and quadrilaterals as they are, and longer rows as their hulls."""
    rows = rows.detach().cpu()
    points = (corners_of(rows) if rows.shape[1] == 5 else rows.double()).unflatten(1, (-1, 2)).numpy()
    return shapely.polygons(points) if points.shape[1] == 4 else shapely.convex_hull(shapely.multipoints(points))


def shared_area(a, b):
    """Shapely too loses nearly collinear edges, unless it snaps the corners to a grid."""
    unit = 2.0 ** np.floor(np.log2(np.sqrt(shapely.area(b).min()) * 1e-9))
    return shapely.area(shapely.intersection(a, b, grid_size=unit))


def exact_iou(first, second, aligned=True, mode="iou"):
    first, second = first.detach().cpu().double(), second.detach().cpu().double()
    if not aligned:
        rows, columns = torch.cartesian_prod(torch.arange(len(first)), torch.arange(len(second))).T
        return exact_iou(first[rows], second[columns], mode=mode).view(len(first), len(second))
    # Each pair is moved to the origin, where the grid is finer than float64.
    origin = first[:, :2]
    a, b = (polygons_of(_moved(rows, -origin)) for rows in (first, second))
    shared = shared_area(a, b)
    return torch.from_numpy(shared / (shapely.area(a) + (shapely.area(b) - shared) * (mode == "iou")))


def _moved(rows, by):
    return rows + (torch.nn.functional.pad(by, (0, 3)) if rows.shape[1] == 5 else by.repeat(1, rows.shape[1] // 2))


def random_boxes(count, room=1000, sides=(5, 200)):
    low, span = torch.tensor(
        [[0, 0, sides[0], sides[0], -pi], [room, room, *[sides[1] - sides[0]] * 2, 2 * pi]]
    ).double()
    return low + span * torch.rand(count, 5, dtype=torch.float64)


def _changed(boxes, x=0, y=0, w=1, h=1, angle=0):
    """Moved by shares of their own sides along their own axes, stretched, and turned."""
    cx, cy, width, height, a = boxes.T
    dx, dy = x * width * a.cos() - y * height * a.sin(), x * width * a.sin() + y * height * a.cos()
    return torch.stack([cx + dx, cy + dy, width * w, height * h, a + angle], dim=1)


def _pairs(kind, boxes):
    def share(scale=1.0):
        return (2 * torch.rand(len(boxes), dtype=torch.float64) - 1) * scale

    def turns(unit):
        return torch.randint(-4, 5, (len(boxes),)).double() * unit

    narrower = 0.55 + share(0.45)
    return {
        "general": _changed(boxes, share(0.7), share(0.7), 1 + share(0.7), 1 + share(0.7), share(pi)),
        "equal": boxes,
        "widths": _changed(boxes, w=narrower),
        "slid": _changed(boxes, x=share(1.2)),
        "sharing a corner": _changed(boxes, (1 - narrower) / 2, (1 - narrower) / 2, narrower, narrower),
        "touching": _changed(boxes, share(), 1),
        "quarter turns": _changed(boxes, angle=turns(pi / 2)),
        "sides swapped": _changed(boxes[:, [0, 1, 3, 2, 4]], angle=pi / 2 + turns(pi)),
        "nearly equal": _changed(boxes, share(1e-6), share(1e-6), 1 + share(1e-6), 1 + share(1e-6), share(1e-6)),
        "nearly parallel": _changed(boxes, share(0.7), share(0.5), angle=share(2e-3) + turns(pi)),
    }[kind]


TROUBLES = ["general", "equal", "widths", "slid", "sharing a corner", "touching", "quarter turns", "sides swapped"]
TROUBLES += ["nearly equal", "nearly parallel"]
SCENES = {
    "usual": random_boxes,
    "upright": lambda n: random_boxes(n).round() * torch.tensor([1, 1, 1, 1, pi / 2], dtype=torch.float64),
    "slivers": lambda n: random_boxes(n, sides=(1, 1.1)) * torch.tensor([1, 1, 900, 1, 1]),
    "tiny": lambda n: random_boxes(n, 1e-5, (1e-6, 1e-5)),
    "far": lambda n: random_boxes(n) + torch.tensor([1e6, -1e6, 0, 0, 0]),
    "wound up": lambda n: random_boxes(n) * torch.tensor([1, 1, 1, 1, 300]),
}


def troubled_pairs(scene, count):
    """So many pairs of each trouble, in float64."""
    boxes = [SCENES[scene](count) for _ in TROUBLES]
    return torch.cat(boxes), torch.cat([_pairs(*pair) for pair in zip(TROUBLES, boxes, strict=True)])


def troubled_pointsets(count):
    """By kind, in float64."""
    line = torch.randn(count, 9, 1) * torch.randn(count, 1, 2)
    triangles = torch.randn(count, 3, 2).double()
    kinds = {
        "general": torch.randn(count, 9, 2),
        "whole numbers": torch.randint(-2, 3, (count, 9, 2)),
        "repeated": torch.randn(count, 4, 2)[:, torch.randint(4, (9,))],
        "on the edges": torch.cat([triangles.lerp(triangles.roll(1, 1), share) for share in (0.3, 0, 0.7)], dim=1),
        "nearly equal": torch.randn(count, 3, 2).repeat(1, 3, 1) * (1 + 2e-7 * torch.randn(count, 9, 2)),
        "collinear": line + torch.randn(count, 1, 2),
        "one point": torch.randn(count, 1, 2).expand(-1, 9, -1),
    }
    return {kind: 3 * points.double().flatten(1) for kind, points in kinds.items()}
