"""Tuples of vectors, and runs that are merged and parted."""

import numpy as np
import pytest
import torch

from visops._runtime.cpu.language import (
    at,
    copy_run,
    deinterleave,
    fma_each,
    interleave,
    kernel,
    lanes_of,
    load,
    load_each,
    splat_each,
    store_each,
    zeros,
)

from ..guards import Fences
from .support import each_width, lane_count


@kernel
def _scale_rows(task, output, rows, factors, stack):
    sums = fma_each(load(at(factors), stack[0]), load_each(at(rows), rows.strides[0], stack), splat_each(stack, 3))
    store_each(at(output), output.strides[0], sums)


@each_width
def test_a_stack_is_treated_row_by_row(width):
    count = lane_count(width, np.float32)
    rows, factors, output = torch.randn(3, 21), torch.randn(count), torch.zeros(3, 18)
    _scale_rows(1, output, rows, factors, (lanes_of(torch.float32, count),) * 3)
    np.testing.assert_allclose(output[:, :count], rows[:, :count] * factors + 3, rtol=1e-6, atol=1e-6)
    assert not output[:, count:].any()


@kernel
def _part_and_merge(task, parted, merged, source):
    runs, length = parted.shape
    memory = zeros(task, source.dtype, runs * length)
    deinterleave(memory, length, at(source), runs, source.shape[0])
    copy_run(at(parted), memory, runs * length)
    interleave(at(merged), memory, length, runs, source.shape[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("runs", [1, 2, 3])
def test_runs_are_parted_and_merged_at_every_length(runs, dtype):
    for count in range(1, 70):
        source, merged = (Fences(at_end=True).around(torch.randn(count).to(dtype)) for _ in range(2))
        parted = torch.ones(runs, 70)
        _part_and_merge(1, parted, merged, source)
        assert torch.equal(merged, source)
        assert torch.equal(parted.T.flatten(), torch.nn.functional.pad(source.float(), (0, runs * 70 - count)))
