"""Bilinear samples in Triton, on tiles with one point in each row and one channel in each column.

A map is ``(pointers to the channels of pixel (0, 0), y stride, x stride)``. What belongs to a point is a column.

Many points share a pixel, so the map's gradient is usually summed by `spread`'s atomics. For a repeatable one, `record`
files each point in a ledger under its first pixel, `sort_ledger` orders it, and each pixel `collect`s its own sum.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import memory
from ..._runtime.memory import TensorSpec


@triton.jit
def locate(
    y: tl.tensor,
    x: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    scale: tl.tensor,
    live: tl.tensor,
    KEEPS_NAN: tl.constexpr = False,
    TAKES_EDGE: tl.constexpr = False,
) -> tl.tuple:
    """Points: the pixel above and left of each, the distances from it, its factor, and which corners are inside."""
    if TAKES_EDGE:
        near = live & (y >= -1) & (y < height) & (x >= -1) & (x < width)
    else:
        near = live & (y > -1) & (y < height) & (x > -1) & (x < width)
    counted = near
    if KEEPS_NAN:
        counted |= live & ~((y <= -1) | (y >= height) | (x <= -1) | (x >= width))
    y, x = tl.where(counted, y, 0), tl.where(counted, x, 0)
    top, left = tl.floor(y), tl.floor(x)
    dy, dx = y - top, x - left
    if KEEPS_NAN:
        top, left = tl.where(near, top, 0), tl.where(near, left, 0)
    top, left = top.to(tl.int32), left.to(tl.int32)
    upper, lower, has_left, has_right = near & (top >= 0), near & (top < height - 1), left >= 0, left < width - 1
    inside = upper & has_left, upper & has_right, lower & has_left, lower & has_right
    return top, left, dy, dx, tl.where(near, scale, 0), inside


@triton.jit
def locate_clamped(
    y: tl.tensor, x: tl.tensor, height: tl.tensor, width: tl.tensor, scale: tl.tensor, live: tl.tensor
) -> tl.tuple:
    """RoIAlign's points: up to a pixel beyond the border they move onto it, and a pixel without weight is not read."""
    near = live & (y >= -1) & (y <= height) & (x >= -1) & (x <= width)
    y = tl.minimum(tl.where(near & (y > 0), y, 0), (height - 1).to(y.dtype))
    x = tl.minimum(tl.where(near & (x > 0), x, 0), (width - 1).to(x.dtype))
    dy, dx = y - tl.floor(y), x - tl.floor(x)
    # On a very long map, float32 may round the last pixel up.
    top, left = tl.minimum(y.to(tl.int64), height - 1), tl.minimum(x.to(tl.int64), width - 1)
    inside = near, near & (dx > 0), near & (dy > 0), near & (dx > 0) & (dy > 0)
    return top, left, dy, dx, tl.where(near, scale, 0), inside


@triton.jit
def sample(feature_map: tl.tuple, points: tl.tuple, channels: tl.tensor, SUM: tl.constexpr) -> tl.tensor:
    """The points' interpolated values times their factors, in the columns where `channels` holds."""
    pointers, weights, inside = _corners(feature_map, points), _weights(points, SUM), points[5]
    total = weights[0] * tl.load(pointers[0], inside[0] & channels, other=0.0).to(SUM)
    for corner in tl.static_range(1, 4):
        total += weights[corner] * tl.load(pointers[corner], inside[corner] & channels, other=0.0).to(SUM)
    return total


@triton.jit
def spread(grad_map: tl.tuple, points: tl.tuple, channels: tl.tensor, grad: tl.tensor) -> None:
    """The transpose of `sample`: add to the map's gradient, which has `grad`'s dtype."""
    pointers, weights, inside = _corners(grad_map, points), _weights(points, grad.dtype), points[5]
    for corner in tl.static_range(4):
        tl.atomic_add(pointers[corner], weights[corner] * grad, inside[corner] & channels, sem="relaxed")


@triton.jit
def gradients(feature_map: tl.tuple, points: tl.tuple, channels: tl.tensor, grad: tl.tensor) -> tl.tuple:
    """The gradients of `sample` for the points' y, x and factor."""
    _, _, dy, dx, scale, inside = points
    pointers = _corners(feature_map, points)
    dots: tl.tuple = ()
    for corner in tl.static_range(4):
        pixel = tl.load(pointers[corner], inside[corner] & channels, other=0.0).to(grad.dtype)
        dots += (tl.where(inside[corner], tl.sum(pixel * grad, axis=1, keep_dims=True), 0),)
    above, below = dots[0] * (1 - dx) + dots[1] * dx, dots[2] * (1 - dx) + dots[3] * dx
    x_slope = (dots[1] - dots[0]) * (1 - dy) + (dots[3] - dots[2]) * dy
    return (below - above) * scale, x_slope * scale, above * (1 - dy) + below * dy


def new_ledger(points: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Room for each point's key and for its four weights, which have this dtype."""
    return memory.allocate(TensorSpec((points,), torch.int64), device), memory.allocate(
        TensorSpec((points, 4), dtype), device
    )


@triton.jit
def record(
    ledger: tl.tuple, entry: tl.tensor, points: tl.tuple, first_key: tl.tensor, width: tl.tensor, live: tl.tensor
) -> None:
    """File points under ``first_key + h * width + w`` of their first corner inside the map, or else under -1."""
    keys, ledger_weights = ledger
    top, left, _, _, _, inside = points
    key = first_key + tl.maximum(top, 0) * width + tl.maximum(left, 0)
    tl.store(keys + entry, tl.where(inside[0] | inside[1] | inside[2] | inside[3], key, -1), live)
    weights = _weights(points, ledger_weights.dtype.element_ty)
    # Where the first row or column is outside, the two rows or columns change places.
    swap = tl.where(top < 0, 2, 0) + tl.where(left < 0, 1, 0)
    for corner in tl.static_range(4):
        tl.store(ledger_weights + 4 * entry + (swap ^ corner), tl.where(inside[corner], weights[corner], 0), live)


def sort_ledger(ledger: tuple[Tensor, Tensor], key_count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The entries in order of their keys, where each key's run of them begins, and the weights."""
    keys, entries = ledger[0].sort(stable=True)
    return entries, torch.searchsorted(keys, torch.arange(key_count + 1, device=keys.device)), ledger[1]


@triton.jit
def collect(
    total: tl.tensor,
    ledger: tl.tuple,
    first_key: tl.tensor,
    pixel: tl.tensor,
    width: tl.tensor,
    live: tl.tensor,
    grads: tl.tuple,
    channels: tl.tensor,
) -> tl.tensor:
    """Add to each pixel's row of `total` its weighted share of the gradients of the points around it.

    `grads` is ``(pointers to the first row's channels, stride, rows)``. An entry's row is its number modulo `rows`.
    """
    entries, runs, weights = ledger
    first_row, row_stride, rows = grads
    for corner in range(4):
        first_corner = pixel - corner // 2 * width - corner % 2
        run, has_run = runs + first_key + first_corner, live & (first_corner >= 0)
        begin = tl.load(run, has_run, other=0)
        length = tl.load(run + 1, has_run, other=0) - begin
        for step in range(tl.max(length)):
            entry = tl.load(entries + begin + step, step < length, other=0)
            weight = tl.load(weights + 4 * entry + corner, step < length, other=0.0)
            grad = tl.load(first_row + entry % rows * row_stride, (weight != 0) & channels, other=0.0)
            total += weight * grad.to(total.dtype)
    return total


@triton.jit
def _corners(feature_map: tl.tuple, points: tl.tuple) -> tl.tuple:
    origin, y_stride, x_stride = feature_map
    first = origin + (points[0] * y_stride + points[1] * x_stride)
    return first, first + x_stride, first + y_stride, first + (y_stride + x_stride)


@triton.jit
def _weights(points: tl.tuple, DTYPE: tl.constexpr) -> tl.tuple:
    _, _, dy, dx, scale, _ = points
    above, below = (1 - dy) * scale, dy * scale
    return (above * (1 - dx)).to(DTYPE), (above * dx).to(DTYPE), (below * (1 - dx)).to(DTYPE), (below * dx).to(DTYPE)
