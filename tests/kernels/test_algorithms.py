"""The matrix products and the sort. Their vectors are as wide as the processor's."""

import numpy as np
import pytest
import torch

from visops._runtime.cpu import target
from visops._runtime.cpu.language import (
    BLOCK_ROWS,
    add_dot_products,
    add_listed_products,
    at,
    copy_matrix,
    descending_key,
    fill,
    kernel,
    matmul,
    pack_panels,
    padded_width,
    panel_lanes,
    scratch,
    sort_by_key,
)

from .support import numbers

each_float = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def _whole_numbers(*shape, dtype):
    """Their products are exact in any order."""
    return torch.randint(-9, 10, shape).to(dtype)


@kernel
def _product(task, output, left, right, adds):
    (rows, depth), columns = left.shape, right.shape[1]
    width = padded_width(columns, output.dtype)
    panels, sums = scratch(task, output.dtype, depth * width), scratch(task, output.dtype, rows * width)
    fill(sums, rows * width, 1)
    pack_panels(panels, depth, at(right), right.strides, 0, 1, columns)
    pack_panels(panels, depth, at(right, 1), right.strides, 1, depth - 1, columns)
    matmul(sums, at(left), left.strides, panels, rows, depth, width, adds)
    copy_matrix(at(output), output.strides, sums, (width, 1), rows, columns)


@kernel
def _listed_products(task, sums, left, right, pairs, count):
    (depth, columns), width = right.shape, sums.shape[1]
    panels = scratch(task, sums.dtype, depth * width)
    pack_panels(panels, depth, at(right), right.strides, 0, depth, columns)
    add_listed_products(at(sums), at(left), panels, (at(pairs, 0), at(pairs, 1)), count, depth, width)


@each_float
def test_listed_products(dtype):
    step, count = target.REGISTER_BYTES // dtype.itemsize, BLOCK_ROWS + 2
    for width in range(step, 8 * step, step):
        left, right, sums = (_whole_numbers(*shape, dtype=dtype) for shape in ((5, 7), (7, width), (10, width)))
        pairs = torch.stack([torch.randint(5, (2 * BLOCK_ROWS,)), torch.randint(9, (2 * BLOCK_ROWS,))]).int()
        pairs[1, count:] = 9
        want = sums.index_add(0, pairs[1, :count], left[pairs[0, :count]] @ right)
        _listed_products(1, sums, left, right, pairs, count)
        assert torch.equal(sums[:9], want[:9])


@each_float
def test_matmul(dtype):
    for rows in (1, BLOCK_ROWS, 2 * BLOCK_ROWS + 1):
        for depth, columns, adds in [(1, 1, True), (7, 19, False), (33, 64, True), (5, 150, False)]:
            left, right = _whole_numbers(depth, rows, dtype=dtype).T, _whole_numbers(depth, columns, dtype=dtype)
            output = torch.empty(rows, columns, dtype=dtype)
            _product(1, output, left, right, adds)
            np.testing.assert_array_equal(output, left.numpy() @ right.numpy() + adds)


@kernel
def _dots(task, output, left, right):
    add_dot_products(at(output), output.strides[0], at(left), at(right), left.shape[0], left.shape[1], right.shape[0])


@each_float
def test_add_dot_products(dtype):
    for rows, columns in [(1, 1), (2, 4), (5, 7)]:
        left, right = _whole_numbers(rows, 48, dtype=dtype), _whole_numbers(columns, 48, dtype=dtype)
        output = torch.ones(6, 8, dtype=dtype)
        _dots(1, output, left, right)
        want = np.pad(left.numpy() @ right.numpy().T, ((0, 6 - rows), (0, 8 - columns))) + 1
        np.testing.assert_array_equal(output, want)


@kernel
def _panel_width(task, output):
    output[0] = panel_lanes(output.dtype).count


def test_a_block_of_sums_and_a_panels_row_fit_the_registers():
    output = torch.zeros(1)
    _panel_width(1, output)
    registers = output.item() * 4 / target.REGISTER_BYTES
    assert target.REGISTERS / 2 < (BLOCK_ROWS + 1) * registers < target.REGISTERS


@kernel
def _sort(task, items, keys):
    sort_by_key(task, at(items), at(keys), items.shape[0])


@pytest.mark.parametrize("kept_bits", [0, 3, 0xF0F00, -1], ids=hex)
@pytest.mark.parametrize("count", [0, 1, 2, 256])
def test_the_sort_is_stable_and_unsigned(count, kept_bits):
    keys, items = numbers(np.int64) & kept_bits, np.random.default_rng(0).permutation(256)[:count]
    want = items[np.argsort(keys.view(np.uint64)[items], kind="stable")]
    _sort(1, torch.from_numpy(items), torch.from_numpy(keys))
    np.testing.assert_array_equal(items, want)


@kernel
def _keys(task, keys, scores):
    for i in range(scores.shape[0]):
        keys[i] = descending_key(scores[i])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_descending_keys_give_pytorchs_order(dtype):
    scores, keys, items = torch.from_numpy(numbers(dtype)), torch.empty(256, dtype=torch.int64), torch.arange(256)
    _keys(1, keys, scores)
    _sort(1, items, keys)
    assert items.equal(scores.argsort(descending=True, stable=True))
