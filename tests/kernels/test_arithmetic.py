"""Arithmetic and reductions, against NumPy at each vector width."""

import numpy as np
import pytest
import torch

from visops._runtime.cpu.language import (
    at,
    cast,
    ceil,
    exp_of_negative,
    float64,
    floor,
    fma,
    inline,
    int32,
    iota,
    kernel,
    lanes_of,
    load,
    log1p_of_fraction,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    sin_cos,
    splat,
    sqrt,
    total,
    trailing_zeros,
    uint8,
    uint32,
    where,
)

from .support import LENGTH, assert_same, each_width, evaluate, lane_count, numbers

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_integer = pytest.mark.parametrize(
    "dtype", [np.int32, np.uint8, *(pytest.param(dtype, marks=pytest.mark.full) for dtype in (np.int64, np.uint64))]
)


@inline
def _of_numbers(a, b):
    added = a
    added += b
    return a + b, added, a - b, a * b, -a, abs(a), floor(a), ceil(a), maximum(a, b), minimum(a, b), where(a < b, b, 3)


def _numpy_of_numbers(a, b):
    rounded = [np.floor(a).astype(a.dtype), np.ceil(a).astype(a.dtype)] if a.dtype.kind == "f" else [a, a]
    chosen = [np.where(a > b, a, b), np.where(a < b, a, b), np.where(a < b, b, 3)]
    return [a + b, a + b, a - b, a * b, -a, abs(a), *rounded, *chosen]


def _comparisons(a, b):
    less, equal = a < b, a == b
    return less, a <= b, a > b, a >= b, equal, a != b, less | equal, less & (a > 1), less ^ (a > 1), ~less


inline(_comparisons)


@each_width
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
def test_operators_and_choices(dtype, width):
    a, b, count = numbers(dtype), numbers(dtype, 1), lane_count(width, dtype)
    assert_same(evaluate(_of_numbers, a, b, count), _numpy_of_numbers(a, b))
    assert_same(evaluate(_comparisons, a, b, count), _comparisons(a, b))


@inline
def _of_integers(a, b):
    return a & b, a | b, a ^ b, ~a, a << (b & 7), a >> (b & 7), fma(a, b, a), a + iota(a.lanes), splat(a.lanes, 5)


@each_width
@each_integer
def test_integers(dtype, width):
    a, b, count = numbers(dtype), numbers(dtype, 1), lane_count(width, dtype)
    lane = (np.arange(LENGTH) % count).astype(dtype)
    want = [a & b, a | b, a ^ b, ~a, a << (b & 7), a >> (b & 7), a * b + a, a + lane, np.full_like(a, 5)]
    assert_same(evaluate(_of_integers, a, b, count), want)


@inline
def _of_floats(a, b):
    return a / b, a + iota(a.lanes), fma(a, b, a), exp_of_negative(-abs(a)), log1p_of_fraction(1 / (1 + abs(b)))


@each_width
@each_float
def test_floats(dtype, width):
    a, b, count = numbers(dtype), numbers(dtype, 1), lane_count(width, dtype)
    quotient, counted, fused, exponential, logarithm = evaluate(_of_floats, a, b, count)
    assert_same(quotient, a / b)
    assert_same(counted, a + (np.arange(LENGTH) % count).astype(dtype))
    eps, tiny, finite = np.finfo(dtype).eps, np.finfo(dtype).tiny, np.isfinite(a * b + a)
    # Whether the product is rounded depends on the processor.
    assert (abs(fused - (a * b + a)) <= 2 * eps * (abs(a * b) + abs(a)) + tiny)[finite].all()
    assert_same(fused[~finite], (a * b + a)[~finite])
    np.testing.assert_allclose(exponential, np.exp(-abs(a).astype(np.float64)), rtol=3 * eps, atol=tiny)
    np.testing.assert_allclose(logarithm, np.log1p((1 / (1 + abs(b))).astype(np.float64)), rtol=3 * eps)


@inline
def _of_angles(a, b):
    sine, cosine = sin_cos(a)
    return sine, cosine, sqrt(abs(b))


@each_width
@each_float
def test_sines_cosines_and_roots(dtype, width):
    b, random = numbers(dtype), np.random.default_rng(0)
    a = (random.normal(size=LENGTH) * 10.0 ** random.integers(-3, 9, LENGTH)).astype(dtype)
    a[:12] = [*np.arange(-4, 5) * np.pi / 2, 3e38, np.inf, np.nan]
    sine, cosine, root = evaluate(_of_angles, a, b, lane_count(width, dtype))
    for got, function in ((sine, np.sin), (cosine, np.cos)):
        np.testing.assert_allclose(got, function(a.astype(np.float64)), rtol=0, atol=np.finfo(dtype).eps)
    assert_same(root, np.sqrt(abs(b)))


@inline
def _conversions(a, b):
    wide = cast(a, float64)
    whole = cast(cast(a, int32), float64), cast(cast(abs(a) * 2e7, uint32), float64)
    pattern = cast(reinterpret(a, uint32), float64)
    return wide, *whole, pattern, cast(b, float64), cast(cast(b, uint8), float64), cast(a > 0, float64), b / (b | 1)


@each_width
def test_conversions(width):
    a, b = np.linspace(-200, 200, LENGTH, dtype=np.float32), numbers(np.int64)
    whole = a.astype(np.int32), (abs(a) * 2e7).astype(np.uint32)
    want = [a, *whole, a.view(np.uint32), b, b.astype(np.uint8), a > 0, b / (b | 1)]
    assert_same(evaluate(_conversions, a, b, lane_count(width, np.float32)), np.array(want, np.float64))


@kernel
def _reduce(task, sums, facts, values, lanes):
    for i in range(sums.shape[0]):
        vector = load(at(values, i), lanes)
        large = vector > 9
        sums[i], facts[i, 0], facts[i, 1] = total(vector), total(large), mask_bits(large)
        facts[i, 2], facts[i, 3] = trailing_zeros(mask_bits(large)), vector[i % vector.count] > 9


@each_width
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_reductions(dtype, width):
    count = lane_count(width, dtype)
    values = (np.random.default_rng(0).integers(0, 256, (20, count)) * (np.arange(20) > 0)[:, None]).astype(dtype)
    sums, facts, tensor = np.zeros(20), np.zeros((20, 4), np.int64), torch.from_numpy(values)
    _reduce(1, torch.from_numpy(sums), torch.from_numpy(facts), tensor, lanes_of(tensor.dtype, count))
    large = values > 9
    assert sums.tolist() == values.sum(1).tolist()
    assert facts[:, 0].tolist() == large.sum(1).tolist()
    assert_same(facts[:, 1], (large.astype(np.int64) << np.arange(count)).sum(1))
    assert facts[:, 2].tolist() == np.where(large.any(1), large.argmax(1), 64).tolist()
    assert facts[:, 3].tolist() == large[np.arange(20), np.arange(20) % count].tolist()


@kernel
def _of_scalars(task, output, first, second):
    for i in range(first.shape[0]):
        a, b = first[i], second[i]
        results = maximum(a, b), minimum(a, b), floor(a), ceil(a), where(a < b, b, 3), fma(a, 1, b)
        for row, result in enumerate(results):
            output[row, i] = result


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint64])
def test_scalars(dtype):
    a, b, output = numbers(dtype), numbers(dtype, 1), np.zeros((6, LENGTH), dtype)
    _of_scalars(1, *map(torch.from_numpy, (output, a, b)))
    *_, down, up, larger, smaller, chosen = _numpy_of_numbers(a, b)
    assert_same(output, [larger, smaller, down, up, chosen, a + b])
