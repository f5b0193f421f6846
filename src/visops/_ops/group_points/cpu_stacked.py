"""Grouping in stacks, whose features lie point by point. A group is gathered whole, and then transposed."""

from torch import Tensor

from ..._engines.neighbours.clouds import starts_of
from ..._engines.neighbours.cpu.tree import cloud_of
from ..._runtime.cpu.language import (
    Lanes,
    Task,
    View,
    at,
    copy_matrix,
    copy_run,
    fill,
    kernel,
    lanes_for,
    load,
    minimum,
    scratch,
    store,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import summing_into
from .op import check_counts

_ITEM_GROUPS, _THREAD_VALUES = 64, 1 << 14


def stack_group_points(call: Call) -> None:
    items, threads = -(-len(call.indices) // _ITEM_GROUPS), 1 + call.output.numel() // _THREAD_VALUES
    _group(items, call.output, call.features.contiguous(), call.indices, *_starts(call), threads=threads)


def stack_group_points_backward(call: Call) -> None:
    lanes, threads = lanes_for(call.output.dtype), 1 + call.grad_output.numel() // _THREAD_VALUES
    items = len(call.indices_batch_cnt) * -(-call.output.shape[1] // lanes.count)
    with summing_into(call.output) as sums:
        _ungroup(items, sums.zero_(), call.grad_output, call.indices, *_starts(call), lanes, threads=threads)


def _starts(call: Call) -> tuple[Tensor, Tensor]:
    check_counts(call)
    return starts_of(call.features_batch_cnt, len(call.features)), starts_of(call.indices_batch_cnt, len(call.indices))


@kernel
def _group(
    task: Task, output: View, features: View, indices: View[int], starts: View[int], group_starts: View[int]
) -> None:
    groups, channels, samples = output.shape
    rows, cloud = scratch(task, output.stored, samples * channels), 0
    for item in task:
        for group in range(item * _ITEM_GROUPS, minimum((item + 1) * _ITEM_GROUPS, groups)):
            cloud = cloud_of(group, group_starts, cloud)
            for sample in range(samples):
                index = indices[group, sample]
                if 0 <= index < starts[cloud + 1] - starts[cloud]:
                    copy_run(rows + sample * channels, at(features, starts[cloud] + index), channels)
                else:
                    fill(rows + sample * channels, channels, 0)
            copy_matrix(at(output, group), (1, samples), rows, (channels, 1), samples, channels)


@kernel
def _ungroup(
    task: Task, sums: View, grads: View, indices: View[int], starts: View[int], group_starts: View[int], lanes: Lanes
) -> None:
    (_, channels, samples), width = grads.shape, lanes.count
    blocks, rows = (channels + width - 1) // width, zeros(task, lanes.dtype, samples * width)
    for item in task:
        cloud, channel = item // blocks, item % blocks * width
        some = minimum(width, channels - channel)
        for group in range(group_starts[cloud], group_starts[cloud + 1]):
            copy_matrix(rows, (1, width), at(grads, group, channel), grads.strides[1:], some, samples)
            for sample in range(samples):
                index = indices[group, sample]
                if 0 <= index < starts[cloud + 1] - starts[cloud]:
                    to = at(sums, starts[cloud] + index, channel)
                    store(to, load(to, lanes, some) + load(rows + sample * width, lanes), some)
