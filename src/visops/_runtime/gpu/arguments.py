"""Integers and tensors as a kernel's arguments.

Triton compiles a kernel again whenever an integer argument becomes 1 or a multiple of 16. To keep box counts and map
sizes from doing that, an integer is a `kernel`'s ``tl.int32`` or ``tl.int64`` parameter, or travels through `strided`
or `pack_integers`. What a layer fixes (channels, kernel size, bins) may be a ``tl.constexpr``.
"""

import functools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import memory

_VECTOR_BYTES = 16
# The most values that a vector holds.
WIDEST = 8
# For a compile-time value inside a tuple. Making one takes longer than finding it.
constant = functools.cache(tl.constexpr)


def pack_integers(*integers: int) -> tuple[int, ...]:
    """Integers as one argument. Triton always specialises inside tuples, so they go as odd negatives."""
    return tuple([-2 * integer - 1 for integer in integers])


@triton.jit
def unpack_integers(codes: tl.tuple) -> tl.tuple:
    """The integers given to `pack_integers`, as int64."""
    return [(-1 - tl.cast(code, tl.int64)) >> 1 for code in codes]


def vector_width(dtype: torch.dtype) -> int:
    """How many values the widest load holds."""
    return _VECTOR_BYTES // dtype.itemsize


def strided(tensor: Tensor, along: int | None = None, width: int = WIDEST) -> tuple[Any, ...]:
    """A tensor and its strides as one argument, for `unpack`.

    Args:
        along: The dimension in which neighbouring lanes read. If its stride is 1, the compiler learns that. If its
            length and the other strides are also multiples of 16 bytes, it learns that too, and makes vector loads.
        width: The most values in one load. Those that go on to atomics stay in their lanes if this is `atomic_width`.
    """
    strides: list[Any] = list(tensor.stride())
    if along is None or strides[along] != 1:
        return tensor, constant(1), constant(-1), pack_integers(*strides)
    unit = min(vector_width(tensor.dtype), width)
    strides[along] = tensor.shape[along]
    # A last dimension is a side of the map, whose length must not choose the kernel.
    if along in (-1, len(strides) - 1) or any(stride % unit for stride in strides):
        unit = 1
    return (
        tensor,
        constant(unit),
        constant(along % len(strides)),
        pack_integers(*[stride // unit for stride in strides]),
    )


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


def channelwise(tensor: Tensor, width: int = WIDEST) -> tuple[Any, ...]:
    """A `strided` 4-D tensor that is read along its channels if it is channels-last."""
    return strided(tensor, 1 if memory.is_channels_last(tensor) else None, width)
