"""In a class each step depends on the last, so threads can only share out the classes."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    Lanes,
    Launch,
    Pointer,
    Task,
    View,
    at,
    copy_run,
    fill,
    inline,
    int64,
    kernel,
    lanes_for,
    maximum,
    scratch,
    uint8,
    workspace,
)
from ...._runtime.memory import TensorSpec
from .boxes import FIELDS
from .greedy import Overlap, new_buckets, suppress
from .ranking import rank_kept, sort_along, sort_by_score

NO_LABELS = torch.empty(0, dtype=torch.int64, device="cpu")
# Fewer boxes than this do not repay another thread.
_THREAD_BOXES = 512


class _Greedy(NamedTuple):
    test: Overlap
    score_threshold: float
    most: int


def suppress_classes(
    indices: Tensor,
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    test: Overlap,
    score_threshold: float,
    max_num: int,
) -> Launch:
    """Set `indices` to the kept boxes by falling score, and then -1s."""
    scores, count, labels = at_least_float32(scores), scores.shape[0], NO_LABELS if labels is None else labels
    most = max_num if 0 < max_num < count else count
    settings, lanes = _Greedy(test, float(score_threshold), most), lanes_for(boxes.dtype)
    threads = min(torch.get_num_threads(), len(labels) // _THREAD_BOXES)
    if threads < 2:
        return _suppress_all(1, indices, boxes, scores, labels, settings, lanes)
    keep, parts = workspace(TensorSpec((count,), torch.uint8)), 1 << (4 * threads - 1).bit_length()
    _mark_kept(parts, keep, boxes, scores, labels, settings, parts, lanes, threads=threads)
    return rank_kept(indices, keep, scores, most, threads)


def at_least_float32(tensor: Tensor) -> Tensor:
    """Converting costs little beside suppressing, and saves compiling for every pair of half types."""
    return tensor.float() if tensor.element_size() == 2 else tensor


@kernel
def _suppress_all(
    task: Task, indices: View[int], boxes: View, scores: View, labels: View[int], settings: _Greedy, lanes: Lanes
) -> None:
    total = boxes.shape[0]
    ranked, keep, count = at(indices), scratch(task, uint8, total), 0
    for box in range(total):
        ranked[count], keep[box] = box, 0
        count += _takes_part(scores, box, settings)
    _sort_and_suppress(task, keep, ranked, count, boxes, scores, labels, settings, lanes)
    kept = 0
    for i in range(count):
        box = ranked[i]
        indices[kept] = box
        kept += keep[box]
        if kept == settings.most:
            break
    fill(at(indices, kept), total - kept, -1)


@kernel
def _mark_kept(
    task: Task,
    keep: View[int],
    boxes: View,
    scores: View,
    labels: View[int],
    settings: _Greedy,
    parts: int,
    lanes: Lanes,
) -> None:
    """An item takes the classes whose last bits are its number. `parts` is a power of two."""
    members = scratch(task, int64, boxes.shape[0])
    for item in task:
        count = found = 0
        for box in range(boxes.shape[0]):
            members[found] = box
            found += labels[box] & parts - 1 == item
        for i in range(found):
            box = members[i]
            members[count], keep[box] = box, 0
            count += _takes_part(scores, box, settings)
        if count:
            _sort_and_suppress(task, at(keep), members, count, boxes, scores, labels, settings, lanes)


@inline
def _takes_part(scores: View, box: int, settings: _Greedy) -> bool:
    return not settings.score_threshold > 0 or scores[box] > scores.dtype(settings.score_threshold)


@inline
def _sort_and_suppress(
    task: Task,
    keep: Pointer[int],
    members: Pointer[int],
    count: int,
    boxes: View,
    scores: View,
    labels: View[int],
    settings: _Greedy,
    lanes: Lanes,
) -> None:
    """Sort some boxes by falling score, and set `keep` for those that survive."""
    sort_by_score(task, members, count, at(scores), scores.strides[0])
    by_class = members
    if labels.shape[0]:
        by_class = scratch(task, int64, count)
        copy_run(by_class, members, count)
        sort_by_class(task, by_class, count, labels)
    buckets, start = new_buckets(task, count, maximum(boxes.shape[1], FIELDS), lanes), 0
    while start < count:
        size = class_size(by_class + start, count - start, labels)
        suppress(keep, boxes, by_class + start, size, buckets, settings.test, settings.most, lanes)
        start += size


@inline
def sort_by_class(task: Task, indices: Pointer[int], count: int, labels: View[int]) -> None:
    if labels.shape[0]:
        keys = scratch(task, int64, count)
        for i in range(count):
            keys[i] = labels[indices[i]]
        sort_along(task, indices, keys, count)


@inline
def class_size(indices: Pointer[int], count: int, labels: View[int]) -> int:
    """How many boxes at the start of a list are of one class."""
    size = 1 if labels.shape[0] else count
    while size < count and labels[indices[size]] == labels[indices[0]]:
        size += 1
    return size
