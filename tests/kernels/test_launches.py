"""Arguments, items, flags and scratch memory."""

from typing import NamedTuple

import pytest
import torch

from visops._runtime import recording
from visops._runtime.cpu.language import (
    View,
    as_tensor,
    as_view,
    flag,
    flattened,
    kernel,
    new_room,
    noinline,
    reserve,
    scratch,
    workspace,
)
from visops._runtime.memory import TensorSpec

from ..contract.cases import threads
from ..processes import script


@kernel
def _visit(task, visits, bad):
    for item in task:
        visits[item] += 1
        if item == bad:
            flag(task)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("items", [0, 1, 2, 101])
def test_each_item_runs_once_and_any_may_flag(items, count):
    visits = torch.zeros(items + 1)
    with threads(count):
        assert not _visit(items, visits, -1).flagged
        assert _visit(items, visits, items - 1).flagged == (items > 0)
    assert visits.tolist() == [2] * items + [0]


class _Term(NamedTuple):
    values: View
    factor: float


@noinline
def _doubled(number):
    return 2 * number


@kernel
def _combine(task, output, terms, settings, negates, absent):
    hook, dtype, count = settings
    for i in range(count):
        output[i] = hook(dtype(terms[i].values[0] * terms[i].factor)) * (-1 if negates and absent is None else 1)


def test_every_kind_of_argument_arrives():
    output, tensors = torch.zeros(2), [torch.tensor([3.0]), torch.nn.Parameter(torch.tensor([5.0]))]
    terms = [_Term(as_view(tensor), 1.5) for tensor in tensors]
    _combine(1, output, terms, flattened((_doubled, torch.int32, 2)), True, None)
    assert output.tolist() == [-8, -14]
    assert as_tensor(terms[0].values) is tensors[0]


@kernel
def _reverse_through_scratch(task, values, count):
    pairs = scratch(task, (0, values.dtype(0)), count)
    for i in range(values.shape[0]):
        pairs[i] = values.shape[0] - 1 - i, values[i]
    for i in range(values.shape[0]):
        values[pairs[i][0]] = pairs[i][1]


def test_scratch_holds_values_like_an_example():
    values = torch.arange(5.0)
    _reverse_through_scratch(1, values, 5)
    assert values.tolist() == [4, 3, 2, 1, 0]


def test_scratch_that_cannot_be_had_is_a_memory_error():
    with pytest.raises(MemoryError, match="_reverse_through_scratch could not allocate"):
        _reverse_through_scratch(1, torch.arange(5.0), 1 << 56)


OVERRUN = """
    import pytest, torch
    from visops._runtime.cpu.language import kernel, scratch, uint8

    @kernel
    def careless(task, fresh, count, place, value):
        older, newer = scratch(task, uint8, count), scratch(task, fresh.dtype, 1)
        fresh[0] = newer[0]
        for item in task:
            if item == 2:
                older[place] = value

    fresh = torch.zeros(1)
    for count in (1, 37, 64):
        for place in (0, count - 1):
            careless(3, fresh, count, place, 0)
        for place, value in [(-1, 0), (-1024, 255), (count, 255), (count + 1023, 0)]:
            with pytest.raises(RuntimeError, match="careless wrote outside its scratch memory"):
                careless(3, fresh, count, place, value)
    print(fresh.item())
"""


def test_guards_catch_a_write_on_either_side_and_fresh_memory_is_nan():
    assert script(OVERRUN, VISOPS_GUARD_SCRATCH=1).strip() == "nan"


@kernel
def _count_items_of_thread(task, counts):
    count = 0
    for item in task:
        counts[item] = count = count + 1


def test_a_launch_may_be_held_to_one_thread():
    counts = torch.zeros(5000, dtype=torch.int64)
    with threads(3):
        _count_items_of_thread(len(counts), counts, threads=1)
    assert counts.equal(torch.arange(1, 5001))


@kernel
def _sum_in_a_room(task, sums, sizes):
    room = new_room(task, 0)
    for item in task:
        numbers = reserve(task, room, sizes[item])
        for i in range(sizes[item]):
            numbers[i] = i
        for i in range(sizes[item]):
            sums[item] += numbers[i]


def test_a_room_grows_to_what_is_reserved():
    sizes, sums = torch.tensor([0, 1, 3, 2, 1000, 1001, 7, 50_000]), torch.zeros(8, dtype=torch.int64)
    _sum_in_a_room(len(sizes), sums, sizes)
    assert sums.equal(sizes * (sizes - 1) // 2)


@kernel
def _double(task, to, source):
    for item in task:
        to[item] = 2 * source[item]


def test_a_recording_repeats_launches_with_fresh_workspaces(guards):
    def quadruple(to, source):
        between = workspace(TensorSpec(source.shape, source.dtype))
        _double(len(to), between, source)
        return _double(len(to), to, between)

    first, source, got = torch.empty(9), torch.randn(9), torch.empty(9)
    assert not recording.record(quadruple, [first, torch.ones(9)])([got, source])
    assert got.equal(4 * source) and first.equal(torch.full((9,), 4.0))


def test_a_launch_that_reads_a_copy_is_not_repeated():
    def of_a_copy(to, source):
        _double(len(to), to, source + 1)
        return _double(len(to), workspace(TensorSpec(source.shape, source.dtype)), to)

    assert recording.record(of_a_copy, [torch.empty(9), torch.ones(9)]) is None
