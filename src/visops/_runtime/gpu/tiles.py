"""Loading, storing and dividing tiles, in float32 or wider."""

import torch
import triton
import triton.language as tl

from .arguments import unpack
from .launching import INTERPRETED


@triton.jit
def tile(channels: tl.tensor, positions: tl.tensor, PLANAR: tl.constexpr) -> tl.tensor:
    """Pointers to a ``(channels, positions)`` tile. Lanes run along the positions of a `PLANAR` map."""
    if PLANAR:
        # Lanes follow the more contiguous dimension, and Triton's releases break a tie in different ways. The run of
        # two that is claimed here is never loaded as one, because no alignment is claimed with it.
        return tl.max_contiguous(tl.multiple_of(channels + positions, [1, 1]), [1, 2])
    else:
        return channels + positions


@triton.jit
def tile_of(argument: tl.tuple, channels: tl.tensor, offsets: tl.tensor) -> tl.tensor:
    """The `tile` of a `channelwise` tensor that holds a column of channels at a row of offsets."""
    parts = unpack(argument)
    return tile(parts[0] + channels * parts[2], offsets, argument[2] != 1)


def sum_type(dtype: torch.dtype) -> tl.dtype:
    """The Triton type in which values of this dtype are summed."""
    return tl.float64 if dtype == torch.float64 else tl.float32


@triton.jit
def load(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Floats widened to at least float32, and 0 where the mask is false."""
    values = tl.load(pointers, mask, other=0.0)
    if values.dtype != tl.float64:
        values = values.to(tl.float32)
    return values


@triton.jit
def zeros_for(pointers: tl.tensor) -> tl.tensor:
    """Zeros of the shape and type that `load` gives."""
    return tl.full(pointers.shape, 0, tl.float64 if pointers.dtype.element_ty == tl.float64 else tl.float32)


@triton.jit
def _narrow(values: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """Floats rounded to the nearest of another float type."""
    if dtype == tl.bfloat16:
        values = values.to(tl.float32)
        if INTERPRETED:
            # The interpreter truncates.
            bits = tl.where(values == values, values, float("nan")).to(tl.uint32, bitcast=True)
            values = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(tl.uint16).to(dtype, bitcast=True)
    return values.to(dtype)


@triton.jit
def store(pointers: tl.tensor, values: tl.tensor, mask: tl.tensor) -> None:
    """Store floats, rounded to the pointers' type."""
    tl.store(pointers, _narrow(values, pointers.dtype.element_ty), mask)


@triton.jit
def divide(dividend: tl.tensor, divisor: tl.tensor) -> tl.tensor:
    """The correctly rounded quotient. In float32, ``/`` may be two units in the last place off."""
    divisor = tl.cast(divisor, dividend.dtype)
    if dividend.dtype == tl.float32:
        return tl.div_rn(dividend, divisor)
    else:
        return dividend / divisor


@triton.jit
def root(square: tl.tensor) -> tl.tensor:
    """The correctly rounded square root."""
    if square.dtype == tl.float32:
        return tl.sqrt_rn(square)
    else:
        return tl.sqrt(square)


@triton.jit
def load_fields(table: tl.tensor, row: tl.tensor, mask: tl.tensor, FIELDS: tl.constexpr) -> tl.tuple:
    """Some rows of a contiguous table, as a tuple of its columns. One load takes four of them."""
    fields: tl.tuple = ()
    for first in tl.static_range(0, FIELDS, 4):
        four = tl.load(table + (row[:, None] * FIELDS + first + tl.arange(0, 4)[None, :]), mask[:, None], other=0.0)
        even, odd = tl.split(tl.reshape(four, (row.shape[0], 2, 2)))
        even, odd = tl.split(even), tl.split(odd)
        fields += (even[0], odd[0], even[1], odd[1])
    return fields
