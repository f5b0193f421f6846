"""The overlaps of all pairs, or of matching rows.

In detection about 99% of all pairs are disjoint, and neighbouring anchors mostly alike. So a warp takes 32 neighbouring
pairs at a time, and reads more than their bounds only if those of some pair meet.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ...._runtime import gpu
from ...._runtime.memory import TensorSpec, geometry_dtype, sum_dtype
from ..shapes import Comparison, Shape
from . import kinds

SHAPES = 128 * gpu.TILE_GROWTH
_PAIRS, _STEPS = 32 * gpu.TILE_GROWTH**2, 16


def compare(output: Tensor, first: Tensor, second: Tensor, comparison: Comparison) -> None:
    """Fill a matrix with the ratios of all pairs, or a vector with those of matching rows."""
    first, second = equally_wide(first, second)
    kind, count, device = kinds.kind_of(comparison.first, comparison), output.numel(), output.device
    if output.dim() == 1:
        arguments = output, gpu.strided(first), gpu.strided(second), count, kind, SHAPES
        gpu.launch(_matching_rows, (gpu.blocks(count, SHAPES),), device, *arguments, **kinds.OPTIONS)
        return
    a, b = _table(first, comparison.first, comparison), _table(second, comparison.second, comparison)
    operands = output, a, b, count, len(second), kind, a.shape[1], b.shape[1], _PAIRS, _STEPS
    gpu.launch(_all_pairs, (gpu.blocks(count, _PAIRS * _STEPS),), device, *operands, num_warps=1, **kinds.OPTIONS)


def equally_wide(first: Tensor, second: Tensor) -> list[Any]:
    real = geometry_dtype(first, second)
    return [t if sum_dtype(t.dtype) == real else gpu.step(Tensor.double, t) for t in (first, second)]


def _table(rows: Tensor, shape: Shape, comparison: Comparison) -> Tensor:
    table = gpu.workspace(TensorSpec((len(rows), kinds.padded_fields(shape)), sum_dtype(rows.dtype)), rows.device)
    arguments = table, gpu.strided(rows), len(rows), kinds.kind_of(shape, comparison), SHAPES
    gpu.launch(_describe_rows, (gpu.blocks(len(rows), SHAPES),), rows.device, *arguments, **kinds.OPTIONS)
    return table


@triton.jit
def described(rows: tl.tuple, row: tl.tensor, exists: tl.tensor, kind: tl.tuple) -> tl.tuple:
    pointer, row_stride, stride = gpu.unpack(rows)
    return kinds.describe(pointer + row * row_stride, stride, exists, kind)


@gpu.kernel
def _matching_rows(
    output: tl.tensor, first: tl.tuple, second: tl.tuple, count: tl.int64, kind: tl.tuple, SHAPES: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64) * SHAPES + tl.arange(0, SHAPES)
    a, b = described(first, row, row < count, kind), described(second, row, row < count, kind)
    gpu.store(output + row, kinds.ratio(a, b, kind), row < count)


@gpu.kernel
def _describe_rows(table: tl.tensor, rows: tl.tuple, count: tl.int64, kind: tl.tuple, SHAPES: tl.constexpr) -> None:
    row = tl.program_id(0).to(tl.int64) * SHAPES + tl.arange(0, SHAPES)
    fields = described(rows, row, row < count, kind)
    for field in tl.static_range(len(fields)):
        tl.store(table + row * len(fields) + field, fields[field], row < count)


@gpu.kernel
def _all_pairs(
    output: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    count: tl.int64,
    width: tl.int64,
    kind: tl.tuple,
    A_FIELDS: tl.constexpr,
    B_FIELDS: tl.constexpr,
    PAIRS: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    start = tl.program_id(0).to(tl.int64) * (PAIRS * STEPS)
    for first in range(start, tl.minimum(start + PAIRS * STEPS, count), PAIRS):
        pair = first + tl.arange(0, PAIRS).to(tl.int64)
        row, exists = pair // width, pair < count
        column = pair - row * width
        a_bounds = gpu.load_fields(a, row * (A_FIELDS // 4), exists, 4)
        b_bounds = gpu.load_fields(b, column * (B_FIELDS // 4), exists, 4)
        close, result = exists & kinds.bounds_meet(a_bounds, b_bounds), tl.zeros_like(a_bounds[0])
        if tl.max(close.to(tl.int32)) != 0:
            shapes = gpu.load_fields(a, row, close, A_FIELDS), gpu.load_fields(b, column, close, B_FIELDS)
            result = tl.where(close, kinds.ratio(shapes[0], shapes[1], kind), 0.0)
        gpu.store(output + pair, result, exists)
