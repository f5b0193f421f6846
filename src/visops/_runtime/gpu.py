"""Launching Triton kernels, and the loads, stores and products that they all use.

Triton compiles a kernel again whenever an integer argument becomes 1 or a multiple of 16. To keep box counts and map
sizes from doing that, an integer is a `kernel`'s ``tl.int32`` or ``tl.int64`` parameter, or travels through `strided`
or `hidden`. What a layer fixes (channels, kernel size, bins) may be a ``tl.constexpr``.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from . import memory

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
# The interpreter's time goes by the number of programs, not by their size.
TILE_GROWTH = 8 if INTERPRETED else 1

_VECTOR_BYTES = 16
# For a compile-time value inside a tuple. Making one takes longer than finding it.
constant = functools.cache(tl.constexpr)
# The interpreter keeps the running program in global state.
_interpreter_lock = threading.Lock()


def kernel(function: Callable[..., None]) -> Any:
    """``triton.jit`` for an entry point. It does not specialise on parameters annotated as integers."""
    integers = [
        name for name, kind in inspect.get_annotations(function).items() if kind is tl.int32 or kind is tl.int64
    ]
    return triton.jit(function, do_not_specialize=integers)


def launch(function: Any, grid: Sequence[int], device: torch.device, *args: Any, **options: Any) -> None:
    """Run a `kernel` on the device's current stream. Only the grid's first side may exceed 65535."""
    if not all(grid):
        return
    if INTERPRETED:
        with _interpreter_lock, np.errstate(all="ignore"):
            function[tuple(grid)](*args, **options)
    else:
        with torch.cuda.device(device):
            function[grid](*args, **options)


def hidden(*integers: int) -> tuple[int, ...]:
    """Integers as one argument, for `reveal`. Triton always specialises inside tuples, so they go as odd negatives."""
    return tuple([-2 * integer - 1 for integer in integers])


@triton.jit
def reveal(codes: tl.tuple) -> tl.tuple:
    """The integers given to `hidden`, as int64."""
    return [(-1 - tl.cast(code, tl.int64)) >> 1 for code in codes]


def strided(tensor: Tensor, along: int | None = None) -> tuple[Any, ...]:
    """A tensor and its strides as one argument, for `unpack`.

    Args:
        along: The dimension in which neighbouring lanes read. If its stride is 1, the compiler learns that. If its
            length and the other strides are also multiples of 16 bytes, it learns that too, and makes vector loads.
    """
    strides: list[Any] = list(tensor.stride())
    if along is None or strides[along] != 1:
        return tensor, constant(1), constant(-1), hidden(*strides)
    unit = _VECTOR_BYTES // tensor.element_size()
    strides[along] = tensor.shape[along]
    # A last dimension is a side of the map, whose length must not choose the kernel.
    if along in (-1, len(strides) - 1) or any(stride % unit for stride in strides):
        unit = 1
    return tensor, constant(unit), constant(along % len(strides)), hidden(*[stride // unit for stride in strides])


@triton.jit
def unpack(argument: tl.tuple) -> tl.tuple:
    """The pointer, and then each int64 stride, of a `strided` tensor."""
    codes = argument[3]
    parts: tl.tuple = (argument[0],)
    for dim in tl.static_range(len(codes)):
        if argument[2] == dim:
            parts += (tl.full((), 1, tl.int64),)
        else:
            parts += (((-1 - tl.cast(codes[dim], tl.int64)) >> 1) * argument[1],)
    return parts


def channelwise(tensor: Tensor) -> tuple[Any, ...]:
    """A `strided` 4-D tensor that is read along its channels if it is channels-last."""
    return strided(tensor, along=1 if memory.is_channels_last(tensor) else None)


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


def block(length: int, largest: int, smallest: int = 1) -> int:
    """The power of two that covers a length, within limits."""
    return max(smallest, min(largest, 1 << (length - 1).bit_length()))


def blocks(length: int, size: int) -> int:
    """How many blocks cover a length. ``triton.cdiv`` takes microseconds on the host."""
    return -(-length // size)


def zeroed_sums(target: Tensor, keep: bool = False) -> Tensor:
    """Where atomics add up `target`: itself, cleared unless `keep`, or a float32 stand-in for a half-precision one."""
    if target.dtype == memory.sum_dtype(target.dtype):
        return target if keep else target.zero_()
    sums = memory.allocate(memory.Layout.of(target)._replace(dtype=torch.float32), target.device)
    return sums.copy_(target) if keep else sums.zero_()


def sum_type(dtype: torch.dtype) -> tl.dtype:
    """The Triton type in which values of this dtype are summed."""
    return tl.float64 if dtype == torch.float64 else tl.float32


def matmul_precision(dtype: torch.dtype) -> str:
    """The ``PRECISION`` of `dot` that follows ``torch.set_float32_matmul_precision``, as the peers' ``addmm`` does."""
    allowed = dtype == torch.float32 and torch.version.hip is None
    return "tf32" if allowed and torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"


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
def narrow(values: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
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
    tl.store(pointers, narrow(values, pointers.dtype.element_ty), mask)


@triton.jit
def dot(left: tl.tensor, right: tl.tensor, total: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """``total + left @ right``. Half-precision operands use the tensor cores, so do not widen them first."""
    if PRECISION == "tf32":
        left, right = _round_to_tf32(left), _round_to_tf32(right)
    if INTERPRETED:
        # The interpreter would multiply bfloat16's bit patterns.
        left, right = left.to(total.dtype), right.to(total.dtype)
    return tl.dot(left, right, total, input_precision=PRECISION, out_dtype=total.dtype)


@triton.jit
def _round_to_tf32(values: tl.tensor) -> tl.tensor:
    """Tensor cores drop a float32's last 13 bits, which would pull every product towards zero."""
    rounded = ((values.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    # The carry would turn the largest numbers into infinity, and some NaNs into zero.
    return tl.where(tl.abs(values) < 3.4e38, rounded, values)


@triton.jit
def divide(dividend: tl.tensor, divisor: tl.tensor) -> tl.tensor:
    """The correctly rounded quotient. In float32, ``/`` may be two units in the last place off."""
    divisor = tl.cast(divisor, dividend.dtype)
    if dividend.dtype == tl.float32:
        return tl.div_rn(dividend, divisor)
    else:
        return dividend / divisor
