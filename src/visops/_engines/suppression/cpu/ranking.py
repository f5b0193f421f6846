"""Putting boxes in the order of their scores."""

from torch import Tensor

from ...._runtime.cpu.language import (
    Launch,
    Pointer,
    Scalar,
    Task,
    View,
    at,
    descending_key,
    fill,
    inline,
    int64,
    kernel,
    noinline,
    scratch,
    sort_by_key,
)

# The scores that are looked at for each item, to give all about as many boxes.
_SAMPLES_PER_ITEM = 16


@inline
def outranks(score: Scalar, other: Scalar) -> bool:
    """NaN ranks first."""
    return (other == other) & (not score <= other)


@noinline
def sort_along(task: Task, indices: Pointer[int], keys: Pointer[int], count: int) -> None:
    """A stable sort, in which ``keys[i]`` belongs to ``indices[i]``. It spoils the keys."""
    order = scratch(task, int64, count)
    for i in range(count):
        order[i] = i
    sort_by_key(task, order, keys, count)
    for i in range(count):
        keys[i] = indices[order[i]]
    for i in range(count):
        indices[i] = keys[i]


@inline
def sort_by_score(task: Task, indices: Pointer[int], count: int, scores: Pointer, stride: int) -> None:
    keys = scratch(task, int64, count)
    for i in range(count):
        keys[i] = descending_key(scores[indices[i] * stride])
    sort_along(task, indices, keys, count)


def rank_kept(indices: Tensor, keep: Tensor, scores: Tensor, most: int, threads: int) -> Launch:
    """Write the first `most` of the boxes to keep by falling score, and then -1s."""
    return _rank_kept(threads, indices, keep, scores, most, threads)


@kernel
def _rank_kept(task: Task, indices: View[int], keep: View[int], scores: View, most: int, parts: int) -> None:
    """An item sorts a range of scores, and counts the boxes before that to find its place."""
    total, samples = scores.shape[0], parts * _SAMPLES_PER_ITEM
    bounds, members = scratch(task, int64, samples), scratch(task, int64, total)
    for i in range(samples):
        bounds[i] = i * total // samples
    sort_by_score(task, bounds, samples, at(scores), scores.strides[0])
    for item in task:
        is_first, is_last = item == 0, item == parts - 1
        high, low = scores[bounds[item * _SAMPLES_PER_ITEM]], scores[bounds[(item + 1) % parts * _SAMPLES_PER_ITEM]]
        before = count = 0
        for box in range(total):
            earlier = outranks(scores[box], high) & (not is_first)
            members[count] = box
            before += keep[box] & earlier
            count += keep[box] & (not earlier) & (outranks(scores[box], low) | is_last)
        sort_by_score(task, members, count, at(scores), scores.strides[0])
        for i in range(count):
            indices[before + i] = members[i] if before + i < most else -1
        if is_last:
            fill(at(indices, before + count), total - before - count, -1)
