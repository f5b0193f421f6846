"""Running a subroutine on NumPy arrays, a vector at a time."""

import numpy as np
import pytest
import torch
from numba.np.numpy_support import as_dtype, from_dtype

from visops._runtime.cpu.language import at, kernel, lanes_of, load, retyped, store
from visops._runtime.cpu.lowering import lower_function
from visops._runtime.cpu.vectors import VectorType, element_of

# The bytes in a vector, or None for a single lane. LLVM splits one that is longer than a register.
WIDTHS = [None, 16, 32, 64]
each_width = pytest.mark.parametrize("width", WIDTHS, ids=lambda width: f"{width}_bytes" if width else "one_lane")
LENGTH = 256


def lane_count(width, dtype):
    return width // np.dtype(dtype).itemsize if width else 1


def numbers(dtype, seed=0):
    """Random values, among which each pair of the dtype's awkward ones meets for seeds 0 and 1."""
    generator = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.floating):
        values = generator.normal(0, 20, LENGTH).astype(dtype)
        awkward = [0.0, -0.0, 1, -1.5, np.nan, np.inf, -np.inf, np.finfo(dtype).smallest_subnormal]
    else:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = generator.integers(least, most, LENGTH, dtype)
        awkward = [0, 1, 2, 7, least, least + 1, most - 1, most]
    values[:64] = (np.repeat if seed % 2 else np.tile)(np.array(awkward, dtype), 8)
    return values


def result_type(function, *arguments):
    """What the compiler infers for arguments of these Numba types."""
    return lower_function(function, arguments, "alwaysinline").signature.return_type


def vector_type(dtype, count=4):
    return VectorType(from_dtype(np.dtype(dtype)), count)


@kernel
def _evaluate(task, function, output, first, second, lanes):
    for i in range(0, first.shape[0], lanes.count):
        a, b = load(at(first, i), retyped(lanes, first.dtype)), load(at(second, i), retyped(lanes, second.dtype))
        for row, result in enumerate(function(a, b)):
            store(at(output, row, i), result)


def evaluate(function, first, second, count):
    """``function(a, b)`` returns a tuple of vectors of one type. This has a row for each, in that dtype."""
    results = result_type(function, vector_type(first.dtype, count), vector_type(second.dtype, count))
    output = np.zeros((len(results), len(first)), as_dtype(element_of(results[0])))
    _evaluate(1, function, *map(torch.from_numpy, (output, first, second)), lanes_of(torch.float32, count))
    return output


def assert_same(got, want):
    """The same dtype, values and signs of zero."""
    want = np.asarray(want)
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]))
