"""The NMS family on the CPU. Each step depends on the last, so a call is one item, on one thread."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._runtime.cpu.copying import fill
from ..._runtime.cpu.elementary import exp_of_negative
from ..._runtime.cpu.functions import inline, routine
from ..._runtime.cpu.kernel import kernel
from ..._runtime.cpu.launch import Launch
from ..._runtime.cpu.simd import bits, lanes_for, load, splat, store, trailing_zeros, where
from ..._runtime.cpu.sorting import falling_key, sort_by_key
from ..._runtime.cpu.task import scratch
from ..._runtime.cpu.views import at
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype
from .cpu_boxes import Table, clear, get_row, iou, new_table, read_box, set_row, whole_vectors
from .cpu_greedy import new_buckets, suppress

_NO_LABELS = torch.empty(0, dtype=torch.int64, device="cpu")
_NAIVE, _LINEAR, _GAUSSIAN = range(3)
_METHODS = {"naive": _NAIVE, "linear": _LINEAR, "gaussian": _GAUSSIAN}


def nms(call: Call) -> Launch:
    labels = call.labels
    count = call.scores.shape[0]
    settings = (
        float(call.iou_threshold),
        call.offset,
        float(call.score_threshold),
        call.max_num if 0 < call.max_num < count else count,
    )
    labels = _NO_LABELS if labels is None else labels
    return _nms(
        1, call.indices, _widened(call.boxes), _widened(call.scores), labels, *settings, lanes_for(call.boxes.dtype)
    )


def soft_nms(call: Call) -> None:
    indices, labels = call.indices, call.labels
    dtype = sum_dtype(torch.promote_types(call.boxes.dtype, call.scores.dtype))
    decayed = call.scores.to(dtype, copy=True)
    labels = _NO_LABELS if labels is None else labels
    decay = _METHODS[call.method], float(call.iou_threshold), float(call.sigma), float(call.min_score)
    _soft_nms(1, indices, decayed, call.boxes.to(dtype), labels, decay, call.offset, lanes_for(dtype))
    call.decayed_scores.copy_(decayed[indices].where(indices >= 0, 0))


def nms_match(call: Call) -> None:
    _nms_match(
        1, call.indices, call.group_sizes, _widened(call.dets), float(call.iou_threshold), lanes_for(call.dets.dtype)
    )


def _widened(tensor: Tensor) -> Tensor:
    """Converting costs little beside suppressing, and saves compiling for every pair of half types."""
    return tensor.float() if tensor.element_size() == 2 else tensor


@kernel
def _nms(
    task: Any,
    indices: Any,
    boxes: Any,
    scores: Any,
    labels: Any,
    threshold: float,
    offset: int,
    score_threshold: float,
    most: int,
    lanes: Any,
) -> None:
    total, count = boxes.shape[0], 0
    ranked, keep = at(indices), scratch(task, np.uint8, total)
    for box in range(total):
        ranked[count], keep[box] = box, 0
        count += not score_threshold > 0 or scores[box] > scores.dtype(score_threshold)
    _sort_by_score(task, ranked, count, at(scores), scores.strides[0], total)
    by_class = ranked
    if labels.shape[0]:
        by_class = scratch(task, np.int64, count)
        for i in range(count):
            by_class[i] = ranked[i]
        _sort_by_class(task, by_class, count, labels)

    buckets, start = new_buckets(task, count, lanes), 0
    while start < count:
        size = _class_size(by_class + start, count - start, labels)
        suppress(keep, boxes, by_class + start, size, buckets, lanes.dtype(threshold), lanes.dtype(offset), most, lanes)
        start += size

    kept = 0
    for i in range(count):
        box = ranked[i]
        indices[kept] = box
        kept += keep[box]
        if kept == most:
            break
    fill(at(indices, kept), total - kept, -1)


@kernel
def _soft_nms(
    task: Any, indices: Any, scores: Any, boxes: Any, labels: Any, decay: Any, offset: int, lanes: Any
) -> None:
    """It lowers `scores` in place."""
    total, margin, min_score = boxes.shape[0], lanes.dtype(offset), lanes.dtype(decay[3])
    by_class, table = scratch(task, np.int64, total), new_table(task, total, lanes)
    current, waiting = scratch(task, lanes.dtype, table.stride), scratch(task, lanes.dtype, table.stride)
    first = 0
    for box in range(total):
        by_class[box] = box
        first = box if _outranks(scores[box], scores[first]) else first
    _sort_by_class(task, by_class, total, labels)

    start, kept = 0, 0
    while start < total:
        members = by_class + start
        size = _class_size(members, total - start, labels)
        rows = whole_vectors(size, lanes)
        clear(table, rows)
        fill(current, rows, 0)
        fill(waiting, rows, 0)
        # The minimum applies from the second step of the whole call, which is the first of every other class.
        goes_first = labels.shape[0] == 0 or labels[members[0]] == labels[first]
        for row in range(size):
            set_row(table, row, read_box(boxes, members[row], margin))
            current[row] = scores[members[row]]
            waiting[row] = goes_first or not current[row] < min_score
        for _ in range(size):
            best = _best_waiting(current, waiting, rows, lanes)
            if best < 0:
                break
            indices[kept], scores[members[best]], waiting[best] = members[best], current[best], 0
            kept += 1
            _lower_scores(current, waiting, table, rows, get_row(table, best), decay, margin, lanes)
        start += size

    if labels.shape[0]:
        for box in range(total):
            by_class[box] = box
        sort_by_key(task, at(indices), by_class, kept)
        _sort_by_score(task, at(indices), kept, at(scores), scores.strides[0], total)
    fill(at(indices, kept), total - kept, -1)


@kernel
def _nms_match(task: Any, indices: Any, sizes: Any, dets: Any, threshold: float, lanes: Any) -> None:
    total, no_offset = dets.shape[0], lanes.dtype(0)
    leaders, group_of, groups = new_table(task, total, lanes), scratch(task, np.int64, total), 0
    clear(leaders, leaders.stride)
    for index in range(total):
        indices[index], sizes[index] = index, 0
    _sort_by_score(task, at(indices), total, at(dets, 0, 4), dets.strides[0], total)
    for i in range(total):
        box, group = read_box(dets, indices[i], no_offset), groups
        for row in range(0, groups, lanes.count):
            matches = bits(iou(leaders, row, box, no_offset, lanes) >= threshold)
            if matches:
                group = row + trailing_zeros(matches)
                break
        if group == groups:
            set_row(leaders, group, box)
            groups += 1
        group_of[indices[i]] = group
        sizes[group] += 1
    sort_by_key(task, at(indices), group_of, total)


@inline
def _sort_by_score(task: Any, indices: Any, count: int, scores: Any, stride: int, total: int) -> None:
    keys = scratch(task, np.int64, total)
    for box in range(total):
        keys[box] = falling_key(scores[box * stride])
    sort_by_key(task, indices, keys, count)


@inline
def _sort_by_class(task: Any, indices: Any, count: int, labels: Any) -> None:
    if labels.shape[0]:
        keys = scratch(task, np.int64, labels.shape[0])
        for box in range(labels.shape[0]):
            keys[box] = labels[box]
        sort_by_key(task, indices, keys, count)


@inline
def _class_size(indices: Any, count: int, labels: Any) -> int:
    """How many boxes at the start of a list are of one class."""
    size = 1 if labels.shape[0] else count
    while size < count and labels[indices[size]] == labels[indices[0]]:
        size += 1
    return size


@inline
def _outranks(score: Any, other: Any) -> bool:
    return other == other and not score <= other


@inline
def _best_waiting(scores: Any, waiting: Any, rows: int, lanes: Any) -> int:
    """The first row with the highest score among those still waiting, or -1."""
    best, highest = -1, lanes.dtype(np.nan)
    for first in range(0, rows, lanes.count):
        better = bits((load(waiting + first, lanes) != 0) & ~(load(scores + first, lanes) <= highest))
        while better:
            row = first + trailing_zeros(better)
            better &= better - 1
            if best < 0 or _outranks(scores[row], highest):
                best, highest = row, scores[row]
    return best


@routine
def _lower_scores(
    scores: Any, waiting: Any, table: Table, rows: int, box: Any, decay: Any, offset: Any, lanes: Any
) -> None:
    method, threshold, sigma, min_score = decay
    for row in range(0, rows, lanes.count):
        still_waiting = load(waiting + row, lanes)
        if not bits(still_waiting != 0):
            continue
        overlaps = iou(table, row, box, offset, lanes)
        if method == _GAUSSIAN:
            factors = exp_of_negative(-overlaps * overlaps / sigma)
        else:
            factors = where(overlaps >= threshold, 1 - overlaps if method == _LINEAR else splat(lanes, 0), 1)
        # A dropped score would go on shrinking into the subnormal range, where arithmetic is slow.
        lowered = where(still_waiting != 0, load(scores + row, lanes), 0) * factors
        store(scores + row, lowered)
        store(waiting + row, where(lowered < min_score, 0, still_waiting))
