"""Operands of different types meet in NumPy 2's type."""

import itertools
import math
import operator

import numpy as np
import pytest
import torch
from numba import types
from numba.core import registry
from numba.np.numpy_support import as_dtype, from_dtype

from visops._runtime.cpu.language import (
    floor,
    fma,
    inline,
    int32,
    int64,
    iota,
    kernel,
    maximum,
    minimum,
    one_register,
    uint64,
    where,
)
from visops._runtime.cpu.vectors import element_of

from .support import assert_same, evaluate, numbers, result_type, vector_type

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DTYPES = [np.uint8, np.int32, np.uint32, np.int64, np.float32, np.float64]
_BITS = 3


def _scalar_type(dtype):
    return from_dtype(np.dtype(dtype))


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [(maximum, np.maximum), (minimum, np.minimum), *((f, f) for f in (operator.add, operator.truediv, operator.lt))],
    ids=lambda function: function.__name__,
)
def test_the_result_has_numpys_dtype(ours, numpys):
    context = registry.cpu_target.typing_context
    context.refresh()
    shapes = list(itertools.product([vector_type, _scalar_type], repeat=2))
    for (a, b), (first, second) in itertools.product(itertools.product(DTYPES, repeat=2), shapes):
        if ours is not numpys or vector_type in (first, second):
            result = context.resolve_function_type(ours, (first(a), second(b)), {}).return_type
            assert as_dtype(element_of(result)) == numpys(np.ones(1, a), np.ones(1, b)).dtype, (first(a), second(b))


@inline
def _mixed(a, b):
    first = b[0]
    return a + b, a * first, maximum(first, a), minimum(a, b), where(a < b, a, first), fma(a, 1, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [(np.int32, np.float32), (np.float32, np.float64), (np.uint32, np.int32), (np.float32, np.uint8)],
)
def test_mixed_operands_give_numpys_values(left, right):
    a, b = numbers(left), numbers(right, 1)
    first = b[::4].repeat(4)
    chosen = np.where(first > a, first, a), np.where(a < b, a, b), np.where(a < b, a, first)
    assert_same(evaluate(_mixed, a, b, 4), [a + b, a * first, *chosen, a + b])


@inline
def _with_constants(x):
    half = 0.5
    return maximum(0, x), minimum(x, -math.inf), x * half, 1 - x, fma(x, 1 << _BITS, 2.5), where(x > 0, 0.1, x)


@pytest.mark.parametrize("shape", [vector_type, _scalar_type], ids=["vector", "scalar"])
def test_constants_leave_float32_as_it_is(shape):
    assert set(result_type(_with_constants, shape(np.float32))) == {shape(np.float32)}


def test_a_float_constant_makes_integers_float64():
    ints, floats = vector_type(np.int32), vector_type(np.float64)
    assert list(result_type(_with_constants, ints)) == [ints, floats, floats, ints, floats, floats]


@inline
def _summed(x, count):
    result = 0
    for _ in range(count):
        result = maximum(result, x)
    return result


def test_a_variable_that_changes_is_no_constant():
    assert result_type(_summed, types.float32, types.int64) == types.float64


@kernel
def _traps(task, output, small, whole, fraction):
    output[0], output[1], output[2] = maximum(0, 1.636), minimum(whole, fraction), fma(whole, fraction, 1)
    output[3], output[4], output[5] = where(whole > 9, 0, fraction), floor(whole), small[0] - 1
    output[6], output[7] = maximum(small[0], -1), where(iota(one_register(int32)) > 0, 1, 0.5)[0]
    output[8], output[9] = (uint64(whole) << 62) >> 63, int64(2**53 + 1) - floor(int64(2**53))


def test_nothing_is_truncated():
    output = torch.zeros(10, dtype=torch.float64)
    _traps(1, output, torch.zeros(1, dtype=torch.uint8), 3, 1.25)
    assert output.tolist() == [1.636, 1.25, 4.75, 1.25, 3, -1, 0, 0.5, 1, 1]
