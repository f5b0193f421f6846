"""Picking lanes: the extreme ones, and those of a mask."""

import numpy as np
import pytest
import torch

from visops._runtime.cpu.language import (
    at,
    inline,
    kernel,
    lanes_of,
    largest,
    load,
    retyped,
    smallest,
    splat,
    store_where,
)

from .support import each_width, evaluate, lane_count, numbers


@inline
def _extremes(a, b):
    return splat(a.lanes, smallest(a)), splat(a.lanes, largest(a))


@each_width
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint32])
def test_the_smallest_and_the_largest_lane(dtype, width):
    values, count = numbers(dtype), lane_count(width, dtype)
    values[values != values] = 0
    rows = values.reshape(-1, count)
    np.testing.assert_array_equal(evaluate(_extremes, values, values, count)[:, ::count], [rows.min(1), rows.max(1)])


@kernel
def _keep_positive(task, kept, total, values, lanes):
    total[0] = 0
    for i in range(0, values.shape[0], lanes.count):
        some = load(at(values, i), retyped(lanes, values.dtype))
        total[0] += store_where(at(kept, total[0]), some, some > 0)


@each_width
@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_store_where(dtype, width):
    values, total = torch.from_numpy(numbers(dtype)), torch.empty(1, dtype=torch.int64)
    kept = torch.empty_like(values)
    _keep_positive(1, kept, total, values, lanes_of(torch.float32, lane_count(width, dtype)))
    assert torch.equal(kept[:total], values[values > 0])
