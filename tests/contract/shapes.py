"""Rotated boxes, polygons and point sets for the families' cases. Many pairs overlap, and many do not."""

from math import inf, nan

import torch

from .cases import random_rois


def boxes(count, solid=False):
    axes = 3 if solid else 2
    return torch.cat(
        [12 * torch.rand(count, axes), 3 + 6 * torch.rand(count, axes), 3 * torch.randn(count, 1)], 1
    ).double()


def solids(count):
    return boxes(count, True)


def polygons(count, corners=4):
    """Star-shaped, at times concave, and in either direction."""
    angles = (torch.arange(corners) + 0.8 * torch.rand(count, corners)) * (2 * torch.pi / corners)
    angles = angles * (2 * torch.randint(2, (count, 1)) - 1) + 7 * torch.rand(count, 1)
    rays = torch.view_as_real(torch.polar(1 + 5 * torch.rand(count, corners), angles))
    return (10 * torch.rand(count, 1, 2) + rays).flatten(1).double()


def pointsets(count):
    return polygons(count, 9).view(count, 9, 2)[:, torch.randperm(9)].flatten(1)


def by_corners(rotated):
    return torch.cat([rotated[:, :2] - rotated[:, 2:4] / 2, rotated[:, :2] + rotated[:, 2:4] / 2, rotated[:, 4:]], 1)


def turned(rois):
    """Upright RoIs as rotated ones, at any angle."""
    image, near, far = rois.split([1, 2, 2], dim=1)
    return torch.cat([image, (near + far) / 2, far - near, 3 * torch.randn_like(image)], dim=1)


def unturned(rois):
    """Upright RoIs as the same rotated ones, without overflow."""
    image, near, far = rois.split([1, 2, 2], dim=1)
    return torch.cat([image, near / 2 + far / 2, (far / 2 - near / 2).clamp(-1e38, 1e38) * 2, 0 * image], dim=1)


def rotated_inputs(name, channels):
    return lambda: {name: torch.randn(2, channels, 11, 19).double(), "rois": turned(random_rois(5, 2, 11, 19, 0.5))}


def awkward_rows(inputs):
    """For an exported graph: rows that are not finite, empty or repeated, and none."""
    changed = {name: tensor.clone() for name, tensor in inputs.items()}
    for tensor in changed.values():
        rows = tensor.view(-1, tensor.shape[-1])
        rows[0, 0], rows[1, -1], rows[2], rows[3] = nan, inf, 0, rows[4].round()
    return {"awkward rows": changed}


def drawn_rows(draw, make, count=None):
    """Shapes that are at times on a grid, where edges coincide, and at times not finite."""
    rows = make(draw.size(draw.channels, large=[300]) if count is None else count)
    rows = rows.round() if draw.chance(0.3) else rows
    return draw.sprinkled(rows, nan, inf, -inf, 3e38, 0, 1e-30, -1, chance=0.3)


def drawn_pairs(draw, make, names, aligned=False):
    first = drawn_rows(draw, make)
    second = drawn_rows(draw, make, len(first) if aligned else draw.size(1, 3, 17, large=[70]))
    return dict(zip(names, (first, second) if draw.chance(0.5) else (second, first), strict=True))


def drawn_rotated_rois(draw, shape, scale):
    rois = draw.rois(shape[0], *shape[2:], scale)
    angles = draw.sprinkled(3 * torch.randn(len(rois), 1).double(), nan, inf, 1e9, chance=0.2) * draw.choice(0, 1, 1)
    return torch.cat([unturned(rois)[:, :5], angles], dim=1)
