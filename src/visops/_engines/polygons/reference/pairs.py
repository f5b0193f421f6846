"""From users' rows to the ratios of their overlaps."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...._runtime.memory import geometry_dtype
from ..shapes import IOF, IOU, LARGEST, POINT_SET, SOLID, Comparison, Shape, is_polygon
from .geometry import Rectangles, hull, polygons_shared, rectangles_shared, signed_area


class Described(NamedTuple):
    size: Tensor  # NaN for a shape that is not finite, which then has zeros in the other fields.
    outline: Any
    z: Tensor | None = None
    height: Tensor | None = None


def finite_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Which rows are finite, and all of them with zeros for the others."""
    is_finite = (rows.abs() < LARGEST).all(-1)
    return is_finite, rows.where(is_finite[..., None], 0)


def describe(rows: Tensor, shape: Shape, comparison: Comparison) -> Described:
    rows, z, height = rows[..., : shape.coordinates], None, None
    if shape.coordinates == SOLID.coordinates:
        rows = torch.cat([rows[..., :2], rows[..., 3:5], rows[..., 6:], rows[..., 2:6:3]], -1)
        rows = rows if shape == SOLID else rows[..., :5]
    is_finite, rows = finite_rows(rows)
    outline: Any
    if is_polygon(shape):
        outline = hull(rows[..., 0::2], rows[..., 1::2]) if shape == POINT_SET else (rows[..., 0::2], rows[..., 1::2])
        size = signed_area(outline).abs()
    else:
        x, y, w, h, angle = rows[..., :5].unbind(-1)
        outline = Rectangles(x, y, w.abs() * 0.5, h.abs() * 0.5, angle.cos(), angle.sin() * comparison.turn)
        size = w * h
    size = size.where(size >= comparison.least_area, 0)
    if shape == SOLID:
        z, height = rows[..., 5], rows[..., 6].clamp(min=0)
        size = size * height
    return Described(size.where(is_finite & (size < torch.inf), torch.nan), outline, z, height)


def common_height(a: Described, b: Described) -> Tensor | float:
    if a.z is None or a.height is None or b.z is None or b.height is None:
        return 1.0
    return ((a.height + b.height) * 0.5 - (a.z - b.z).abs()).minimum(a.height.minimum(b.height)).clamp(min=0)


def shared_size(a: Described, b: Described) -> Tensor:
    """NaN if either shape is not finite."""
    area = (rectangles_shared if isinstance(a.outline, Rectangles) else polygons_shared)(a.outline, b.outline)
    return (area * common_height(a, b)).clamp(min=0).minimum(a.size.minimum(b.size)) + 0 * (a.size + b.size)


def ratio(a: Described, b: Described, comparison: Comparison) -> Tensor:
    shared = shared_size(a, b)
    if comparison.mode not in (IOU, IOF):
        return shared
    divisor = a.size + (b.size - shared) if comparison.mode == IOU else a.size
    return shared / divisor.clamp(min=comparison.least_divisor)


def compare(first: Tensor, second: Tensor, comparison: Comparison, aligned: bool = False) -> Tensor:
    real = geometry_dtype(first, second)
    a = describe((first if aligned else first[:, None]).to(real), comparison.first, comparison)
    return ratio(a, describe(second.to(real), comparison.second, comparison), comparison)
