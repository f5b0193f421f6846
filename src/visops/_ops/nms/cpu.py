"""The NMS family on the CPU."""

import math
from typing import NamedTuple

import torch

from ..._engines.polygons.cpu.tables import Table, new_table
from ..._engines.suppression.cpu.boxes import FIELDS, Box, clear_rows, get_row, iou, read_box, set_row, whole_vectors
from ..._engines.suppression.cpu.classes import NO_LABELS, at_least_float32, class_size, sort_by_class, suppress_classes
from ..._engines.suppression.cpu.greedy import upright
from ..._engines.suppression.cpu.ranking import outranks, sort_by_score
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pointer,
    Scalar,
    Task,
    View,
    at,
    exp_of_negative,
    fill,
    inline,
    int64,
    kernel,
    lanes_for,
    load,
    mask_bits,
    noinline,
    scratch,
    sort_by_key,
    splat,
    store,
    trailing_zeros,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype

_NAIVE, _LINEAR, _GAUSSIAN = range(3)
_METHODS = {"naive": _NAIVE, "linear": _LINEAR, "gaussian": _GAUSSIAN}


class _Decay(NamedTuple):
    method: int
    threshold: float
    sigma: float
    min_score: float


def nms(call: Call) -> Launch:
    test = upright(call.iou_threshold, call.offset)
    return suppress_classes(
        call.indices, at_least_float32(call.boxes), call.scores, call.labels, test, call.score_threshold, call.max_num
    )


def nms_detections(call: Call) -> Launch:
    nms(call)
    return _gather(1, call.dets, call.indices, call.boxes, call.scores)


def soft_nms(call: Call) -> None:
    indices, labels = call.indices, call.labels
    dtype = sum_dtype(torch.promote_types(call.boxes.dtype, call.scores.dtype))
    decayed = call.scores.to(dtype, copy=True)
    labels = NO_LABELS if labels is None else labels
    decay = _Decay(_METHODS[call.method], float(call.iou_threshold), float(call.sigma), float(call.min_score))
    _soft_nms(1, indices, decayed, call.boxes.to(dtype), labels, decay, call.offset, lanes_for(dtype))
    call.decayed_scores.copy_(decayed[indices].where(indices >= 0, 0))


def nms_match(call: Call) -> None:
    dets = at_least_float32(call.dets)
    _nms_match(1, call.indices, call.group_sizes, dets, float(call.iou_threshold), lanes_for(dets.dtype))


@kernel
def _gather(task: Task, dets: View, indices: View[int], boxes: View, scores: View) -> None:
    kept = 0
    while kept < indices.shape[0] and indices[kept] >= 0:
        for corner in range(4):
            dets[kept, corner] = boxes[indices[kept], corner]
        dets[kept, 4] = scores[indices[kept]]
        kept += 1
    fill(at(dets, kept), 5 * (indices.shape[0] - kept), 0)


@kernel
def _soft_nms(
    task: Task,
    indices: View[int],
    scores: View,
    boxes: View,
    labels: View[int],
    decay: _Decay,
    offset: int,
    lanes: Lanes,
) -> None:
    """It lowers `scores` in place."""
    total, margin, min_score = boxes.shape[0], lanes.dtype(offset), lanes.dtype(decay.min_score)
    by_class, table = scratch(task, int64, total), new_table(task, FIELDS, total, lanes)
    current, waiting = scratch(task, lanes.dtype, table.stride), scratch(task, lanes.dtype, table.stride)
    first = 0
    for box in range(total):
        by_class[box] = box
        first = box if outranks(scores[box], scores[first]) else first
    sort_by_class(task, by_class, total, labels)

    start, kept = 0, 0
    while start < total:
        members = by_class + start
        size = class_size(members, total - start, labels)
        rows = whole_vectors(size, lanes)
        clear_rows(table, rows)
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
        sort_by_score(task, at(indices), kept, at(scores), scores.strides[0])
    fill(at(indices, kept), total - kept, -1)


@kernel
def _nms_match(task: Task, indices: View[int], sizes: View[int], dets: View, threshold: float, lanes: Lanes) -> None:
    total, no_offset = dets.shape[0], lanes.dtype(0)
    leaders, group_of, groups = new_table(task, FIELDS, total, lanes), scratch(task, int64, total), 0
    clear_rows(leaders, leaders.stride)
    for index in range(total):
        indices[index], sizes[index] = index, 0
    sort_by_score(task, at(indices), total, at(dets, 0, 4), dets.strides[0])
    for i in range(total):
        box, group = read_box(dets, indices[i], no_offset), groups
        for row in range(0, groups, lanes.count):
            matches = mask_bits(iou(leaders, row, box, no_offset, lanes) >= lanes.dtype(threshold))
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
def _best_waiting(scores: Pointer, waiting: Pointer, rows: int, lanes: Lanes) -> int:
    """The first row with the highest score among those still waiting, or -1."""
    best, highest = -1, lanes.dtype(math.nan)
    for first in range(0, rows, lanes.count):
        better = mask_bits((load(waiting + first, lanes) != 0) & ~(load(scores + first, lanes) <= highest))
        while better:
            row = first + trailing_zeros(better)
            better &= better - 1
            if best < 0 or outranks(scores[row], highest):
                best, highest = row, scores[row]
    return best


@noinline
def _lower_scores(
    scores: Pointer, waiting: Pointer, table: Table, rows: int, box: Box, decay: _Decay, offset: Scalar, lanes: Lanes
) -> None:
    method, real = decay.method, lanes.dtype
    threshold, sigma, min_score = real(decay.threshold), real(decay.sigma), real(decay.min_score)
    for row in range(0, rows, lanes.count):
        still_waiting = load(waiting + row, lanes)
        if not mask_bits(still_waiting != 0):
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
