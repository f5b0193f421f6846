"""Views, loads, stores and copies, at each vector width."""

import os

import numpy as np
import pytest
import torch
from llvmlite import ir

from visops._runtime.cpu import access, target
from visops._runtime.cpu.language import (
    at,
    clear,
    copy_matrix,
    copy_run,
    fault_in,
    fill,
    float64,
    kernel,
    lanes_for,
    lanes_of,
    load,
    one_lane,
    one_register,
    pixel_stride,
    prefetch,
    retyped,
    store,
    stream,
    stream_run,
    subview,
    tiled,
    transpose_square,
    uint8,
)

from ..guards import Fences
from .support import each_width, lane_count

HALVES = [torch.float16, torch.bfloat16]


@kernel
def _move_some(task, loaded, stored, source, lanes):
    for limit in range(loaded.shape[0]):
        prefetch(at(source) + (1 << 40), lanes)
        store(at(loaded, limit), load(at(source), lanes, limit - 1))
        store(at(stored, limit), load(at(source), lanes), limit - 1)


@each_width
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_a_limit_leaves_the_other_lanes_alone(dtype, width):
    count = lane_count(width, np.float64 if dtype == torch.float64 else np.float32)
    source = torch.arange(1, count + 1, dtype=dtype)
    loaded, stored = torch.full((2, count + 3, count), -1, dtype=dtype)
    _move_some(1, loaded, stored, source, lanes_of(dtype, count))
    within = torch.arange(count) < torch.arange(-1, count + 2)[:, None]
    assert loaded.equal(source.where(within, 0))
    assert stored.equal(source.where(within, -1))


@kernel
def _convert(task, to, source, lanes):
    for i in range(0, source.shape[0], lanes.count):
        store(at(to, i), load(at(source, i), lanes, source.shape[0] - i), source.shape[0] - i)


@each_width
@pytest.mark.skipif(os.name != "posix", reason="the fences need mprotect")
def test_lanes_beyond_a_limit_are_not_touched(width):
    """A stray access kills the process."""
    fences = Fences(at_end=True)
    source, to = fences.around(torch.arange(37.0)), fences.around(torch.zeros(37, dtype=torch.float16))
    _convert(1, to, source, lanes_of(torch.float32, lane_count(width, np.float32)))
    assert to.tolist() == source.tolist()


@pytest.mark.parametrize(("register_bytes", "has_masks"), [(16, False), (64, True)], ids=["neon", "avx512"])
def test_only_a_processor_with_masks_gets_masked_accesses(register_bytes, has_masks, monkeypatch):
    monkeypatch.setattr(target, "REGISTER_BYTES", register_bytes)
    module = ir.Module()
    function = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [ir.FloatType().as_pointer(), ir.IntType(64)]), "move"
    )
    builder, (address, limit) = ir.IRBuilder(function.append_basic_block()), function.args
    access.store_first(builder, address, access.load_first(builder, address, 16, 32, limit), 32, limit)
    assert ("llvm.masked" in str(module)) == has_masks


def _assert_same_floats(got, want):
    assert got.isnan().equal(want.isnan())
    assert got[~got.isnan()].view(torch.uint8).equal(want[~want.isnan()].view(torch.uint8))


@each_width
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_halves_convert_as_in_pytorch(dtype, width):
    lanes = lanes_of(dtype, lane_count(width, np.float32))
    halves = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    wide = torch.empty(len(halves))
    _convert(1, wide, halves, lanes)
    _assert_same_floats(wide, halves.float())

    ties = ((wide[1:].double() + wide[:-1].double()) / 2).float()
    beside = [ties.nextafter(torch.tensor(direction)) for direction in (-torch.inf, torch.inf)]
    floats = torch.cat([wide, ties, *beside, torch.tensor([65519.99, 65520, 1e30, 3.4e38, 1e-45])])
    narrow = torch.empty(len(floats), dtype=dtype)
    _convert(1, narrow, floats, lanes)
    _assert_same_floats(narrow, floats.to(dtype))


@kernel
def _transpose(task, to, source, lanes):
    transpose_square(at(to), to.strides[0], at(source), source.strides[0], lanes)


@each_width
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transpose_square(dtype, width):
    count = lane_count(width, dtype)
    source, to = torch.from_numpy(np.random.default_rng(0).random((20, 23), dtype)), np.zeros((20, 21), dtype)
    _transpose(1, torch.from_numpy(to), source, lanes_of(source.dtype, count))
    np.testing.assert_array_equal(to, np.pad(source.numpy()[:count, :count].T, ((0, 20 - count), (0, 21 - count))))


@kernel
def _index(task, facts, maps):
    plane, pointer = subview(maps, 1, 2), at(maps, 1)
    pointer += maps.strides[1]
    facts[0], facts[1], facts[2] = maps[1, 2, 3, 4], plane[3, 4], pointer[2 * pixel_stride(maps)]
    facts[3], facts[4], facts[5] = plane.shape[0], plane.strides[1], (pointer + -maps.strides[1])[0]
    plane[0, 1] = -1.5


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, *HALVES], ids=str)
def test_views_and_pointers(dtype, layout):
    facts, maps = torch.zeros(6), torch.arange(120, dtype=dtype).view(2, 3, 4, 5).contiguous(memory_format=layout)
    want = maps.clone()
    _index(1, facts, maps)
    assert facts.tolist() == [119, 119, maps[1, 1, 0, 2], 4, maps.stride(3), 60]
    want[1, 2, 0, 1] = -1.5
    assert maps.equal(want)


@kernel
def _count_lanes(task, counts, halves, lanes):
    counts[0], counts[1] = one_register(halves.dtype).count, one_register(halves.stored).count
    counts[2], counts[3], counts[4] = one_lane(float64).count, lanes.count, retyped(lanes, uint8).count


def test_lanes_follow_the_register():
    counts, size = torch.zeros(5, dtype=torch.int64), target.REGISTER_BYTES
    _count_lanes(1, counts, torch.zeros(1, dtype=torch.float16), lanes_for(torch.float64, 2))
    assert counts.tolist() == [size // 4, size // 2, 1, size // 4, size // 4]


@kernel
def _write_runs(task, copied, filled, cleared, source, count):
    copy_run(at(copied, 1), at(source), count)
    fill(at(filled, 1), count, 2.5)
    fill(at(cleared, 1), count, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_runs_of_any_length(dtype):
    source = torch.randn(1100, dtype=torch.bfloat16)
    for count in [*range(35), 1023, 1024, 1031]:
        got = torch.full((3, 1100), 7, dtype=dtype)
        want = got.clone()
        _write_runs(1, *got, source, count)
        want[0, 1 : 1 + count], want[1, 1 : 1 + count], want[2, 1 : 1 + count] = source[:count], 2.5, 0
        assert got.equal(want), count


@kernel
def _copy(task, to, source):
    copy_matrix(at(to), to.strides, at(source), source.strides, source.shape[0], source.shape[1])


LAYOUTS = [lambda m: m[1:, 1:], lambda m: m.T[1:, 1:], lambda m: m[1::2, 1::2]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_copy_matrix_between_any_layouts(dtype):
    source = torch.randn(80, 80, dtype=torch.float16)
    for rows, columns in [(1, 1), (1, 35), (35, 1), (3, 20), (16, 16), (19, 37), (0, 5)]:
        for read in LAYOUTS:
            for write in LAYOUTS:
                got, want = torch.zeros(2, 80, 80, dtype=dtype)
                _copy(1, write(got)[:rows, :columns], read(source)[:rows, :columns])
                write(want)[:rows, :columns] = read(source)[:rows, :columns]
                assert got.equal(want)


def test_clear():
    assert not clear(torch.ones(1 << 20)).any()


@kernel
def _stream_vectors(task, to, source, lanes):
    for i in range(0, source.shape[0], lanes.count):
        stream(at(to, i), load(at(source, i), lanes))


@each_width
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_streaming_at_any_alignment(dtype, width):
    source = torch.randn(64, dtype=torch.float64)
    for start in range(9):
        got, want = torch.ones(80, dtype=dtype), torch.ones(80, dtype=dtype)
        _stream_vectors(1, got[start:], source.to(dtype), lanes_of(dtype, lane_count(width, np.float32)))
        want[start : start + 64] = source
        assert got.equal(want)


@kernel
def _stream_a_run(task, to, source):
    stream_run(at(to), at(source), source.shape[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_streamed_run_has_any_start_and_length(dtype):
    for start in (0, 1, 15, 31):
        for count in (0, 1, 16, 33, 100):
            source, got, want = torch.randn(count).to(dtype), torch.ones(140, dtype=dtype), torch.ones(140, dtype=dtype)
            _stream_a_run(1, got[start:], source)
            want[start : start + count] = source
            assert got.equal(want)


@kernel
def _repeat(task, to, source, short, long):
    store(at(to), tiled(load(at(source), short), long))


@each_width
def test_a_short_vector_is_repeated(width):
    count = lane_count(width, np.float32)
    source, got = torch.randn(count), torch.empty(32)
    _repeat(1, got, source, lanes_of(torch.float32, count), lanes_of(torch.float32, 32))
    assert got.equal(source.repeat(32 // count))


def test_faulting_in_stays_inside_the_tensor():
    whole = torch.ones(3, 1 << 20, 1, 2)
    fault_in(whole[1:2].permute(0, 3, 1, 2))
    assert whole[0].all() and whole[2].all() and whole[1].sum() >= (1 << 21) - 4
