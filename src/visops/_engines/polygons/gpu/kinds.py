"""From users' rows to described shapes, and from two of those to their overlap. A kind is known when compiling."""

from typing import Any

import triton
import triton.language as tl

from ...._runtime import gpu
from .. import shapes
from ..shapes import Comparison, Shape
from .geometry import Rectangles, bounds_of, clamp, epsilon, hull, polygons_shared, rectangles_shared, signed_area

SIZE, OUTLINE = tl.constexpr(shapes.SIZE), tl.constexpr(shapes.OUTLINE)
_LARGEST, _INFINITY = tl.constexpr(shapes.LARGEST), tl.constexpr(float("inf"))
_IOU, _AREA = tl.constexpr(shapes.IOU), tl.constexpr(shapes.AREA)
_SOLID_COORDINATES, SOLID_FIELDS = map(tl.constexpr, shapes.SOLID)
_QUADRILATERAL_COORDINATES = tl.constexpr(shapes.QUADRILATERAL.coordinates)
# The members of a kind.
_COORDINATES, FIELDS, _MODE, _TURN, _LEAST_AREA, _LEAST_DIVISOR = map(tl.constexpr, range(6))
# A fused multiply-add would not cancel the products of parallel directions.
OPTIONS = {"enable_fp_fusion": False}


def kind_of(shape: Shape, comparison: Comparison) -> tuple[Any, ...]:
    return tuple(map(tl.constexpr, (*shape, *comparison[2:])))


def padded_fields(shape: Shape) -> int:
    return shape.fields + -shape.fields % 4


@triton.jit
def describe(coordinates: tl.tensor, stride: tl.tensor, mask: tl.tensor, kind: tl.tuple) -> tl.tuple:
    """The fields of the shapes that begin at `coordinates`, padded to a multiple of four."""
    row: tl.tuple = ()
    for i in tl.static_range(kind[_COORDINATES]):
        row += (gpu.load(coordinates + i * stride, mask),)
    if kind[_COORDINATES] == _SOLID_COORDINATES:
        row = (row[0], row[1], row[3], row[4], row[6], row[2], row[5])[: 7 if kind[FIELDS] == SOLID_FIELDS else 5]
    is_finite = tl.abs(row[0]) < _LARGEST
    for i in tl.static_range(1, len(row)):
        is_finite &= tl.abs(row[i]) < _LARGEST
    row = [tl.where(is_finite, value, 0.0) for value in row]

    if kind[_COORDINATES] < _QUADRILATERAL_COORDINATES:
        bounds, area, outline = _box(row, kind[_TURN])
    else:
        outline = row if kind[_COORDINATES] == _QUADRILATERAL_COORDINATES else hull(row)
        bounds, area = bounds_of(row), tl.abs(signed_area(outline))
    size = tl.where(area >= tl.full((), kind[_LEAST_AREA], area.dtype), tl.abs(area), 0.0)
    if len(row) == _SOLID_COORDINATES:
        size *= tl.maximum(row[6], 0.0)
        is_finite &= size < _INFINITY
    # A shape that may give NaN however far away the other is gets bounds that hold everything.
    is_usual = is_finite & ((size > 0) | (kind[_LEAST_DIVISOR] > 0))
    fields = [tl.where(is_usual, bounds[i], -_INFINITY if i < 2 else _INFINITY) for i in (0, 1, 2, 3)]
    fields += (tl.where(is_finite, size, float("nan")),)
    for i in tl.static_range(kind[FIELDS] + 3 - (kind[FIELDS] + 3) % 4 - OUTLINE):
        fields += (outline[i % len(outline)],)
    return fields


@triton.jit
def _box(row: tl.tuple, TURN: tl.constexpr) -> tl.tuple:
    x, y, p, q = row[0], row[1], tl.abs(row[2]) * 0.5, tl.abs(row[3]) * 0.5
    # In float32 these are two units in the last place off, which a sliver's far end would show.
    cos, sin = tl.cos(row[4].to(tl.float64)).to(x.dtype), tl.sin(row[4].to(tl.float64)).to(x.dtype)
    # Rounding must not shrink the bounds.
    across, down, slack = tl.abs(cos) * p + tl.abs(sin) * q, tl.abs(sin) * p + tl.abs(cos) * q, 2 * epsilon(x)
    across, down = across + slack * (tl.abs(x) + across), down + slack * (tl.abs(y) + down)
    outline: tl.tuple = (x, y, p, q, cos, sin * TURN)
    if len(row) == _SOLID_COORDINATES:
        outline += (row[5], row[6])
    return (x - across, y - down, x + across, y + down), row[2] * row[3], outline


@triton.jit
def bounds_meet(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    return (a[0] <= b[2]) & (a[1] <= b[3]) & (b[0] <= a[2]) & (b[1] <= a[3])


@triton.jit
def rectangles_in(shape: tl.tuple) -> Rectangles:
    x, y, p, q, cos, sin = shape[OUTLINE : OUTLINE + 6]
    return Rectangles(x, y, p, q, cos, sin)


@triton.jit
def common_height(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    a_z, a_height, b_z, b_height = a[OUTLINE + 6], a[OUTLINE + 7], b[OUTLINE + 6], b[OUTLINE + 7]
    return tl.maximum(tl.minimum((a_height + b_height) * 0.5 - tl.abs(a_z - b_z), tl.minimum(a_height, b_height)), 0.0)


@triton.jit
def shared_size(a: tl.tuple, b: tl.tuple, kind: tl.tuple) -> tl.tensor:
    """NaN if either shape is not finite. `kind` is the first's, and any polygon meets a quadrilateral."""
    if kind[_COORDINATES] < _QUADRILATERAL_COORDINATES:
        shared = rectangles_shared(rectangles_in(a), rectangles_in(b))
        if kind[FIELDS] == SOLID_FIELDS:
            shared *= common_height(a, b)
    else:
        shared = polygons_shared(a[OUTLINE : kind[FIELDS]], b[OUTLINE : OUTLINE + _QUADRILATERAL_COORDINATES])
    return clamp(shared, 0.0, tl.minimum(a[SIZE], b[SIZE])) + 0 * (a[SIZE] + b[SIZE])


@triton.jit
def ratio(a: tl.tuple, b: tl.tuple, kind: tl.tuple) -> tl.tensor:
    result = shared_size(a, b, kind)
    if kind[_MODE] != _AREA:
        divisor = a[SIZE] + (b[SIZE] - result) if kind[_MODE] == _IOU else a[SIZE]
        result = gpu.divide(result, tl.maximum(divisor, tl.full((), kind[_LEAST_DIVISOR], divisor.dtype)))
    return result
