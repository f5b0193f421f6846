"""The type in which operands meet, which is NumPy's. `constants` adds the rule for Python's own numbers."""

from collections.abc import Callable

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype, from_dtype

from .numbers import Half
from .primitives import KernelError, NumbaType
from .vectors import VectorType, element_of

_Tuple = types.Tuple | types.UniTuple | types.NamedTuple | types.NamedUniTuple
# The primitives that promote their operands, and the position of each one's first operand.
FIRST_OPERAND: dict[Callable[..., object], int] = {}


def promoted(*operands: NumbaType) -> NumbaType:
    """The common type of scalars and vectors, which is a vector if any of them is."""
    elements = [element_of(operand) for operand in operands]
    element = from_dtype(np.result_type(*map(as_dtype, elements)))
    if isinstance(element, types.Float) and not any(isinstance(each, types.Float) for each in elements):
        # NumPy answers float64, which would round both.
        raise KernelError("no integer type holds both uint64 and a signed integer, so convert one of them")
    counts = {operand.count for operand in operands if isinstance(operand, VectorType)}
    if len(counts) > 1:
        raise KernelError(f"vectors must have the same number of lanes, got {sorted(counts)}")
    return VectorType(element, counts.pop()) if counts else element


def check_assignable(source: NumbaType, to: NumbaType) -> None:
    """An assignment may narrow a number, as NumPy's ``same_kind`` does, but never drops a fraction unasked."""
    if isinstance(source, types.Float | Half) and isinstance(to, types.Integer):
        raise KernelError(f"{source} would be truncated to {to}; use `int` or `cast` if that is meant")
    if isinstance(source, _Tuple) and isinstance(to, _Tuple):
        for pair in zip(source.types, to.types, strict=False):
            check_assignable(*pair)
