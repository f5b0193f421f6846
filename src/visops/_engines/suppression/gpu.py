"""Greedy suppression on a GPU, with no wait for the host and memory that is linear in the box count.

The boxes are lined up by class, and within a class by rank. Each round then takes the next stripe of every class:

1. `_compare` gives a thread to each box. It drops the box if a survivor of its class's earlier stripes overlaps it, and
   notes as bits which of the boxes before it in its own stripe do.
2. `_settle` gives a warp to each class, which finds the stripe's survivors from those bits, a word at a time.

The host does not know the classes' sizes, so it launches enough rounds for one class of all boxes. Those that no class
needs, because each has ended or has kept enough, return at once.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu
from ..._runtime.memory import TensorSpec, sum_dtype
from . import gpu_ranking as ranking

_WORD = tl.constexpr(32)
# `_settle` keeps a bit for each of a stripe's words in one integer.
_STRIPE_WORDS = 64
# Enough warps to fill any GPU. Each takes further items in turn.
_MOST_PROGRAMS = 8192
_LINE = 128 * gpu.TILE_GROWTH


class Overlap(NamedTuple):
    """A kind of box, as two Triton functions and the settings, from `pack_integers`, that both get.

    ``describe(coordinates, stride, mask, settings)`` reads the boxes that begin at `coordinates`, and gives a tuple of
    `fields` values for each, a multiple of four. ``suppresses(earlier, later, threshold, settings)`` takes two such
    tuples, and says whether the first box removes the second.
    """

    describe: Any
    suppresses: Any
    fields: int
    threshold: float
    settings: tuple[int, ...] = ()


class _State(NamedTuple):
    """What the rounds know of the box at each place in the line."""

    rank: tl.tensor
    head: tl.tensor  # The place of its class's first box. For a box that takes no part, the end of the line.
    free: tl.tensor  # Whether no survivor of an earlier stripe overlaps it.
    survivors: tl.tensor  # From each head on, the places of its class's survivors.
    tally: tl.tensor  # At a head, how many those are.
    last_round: tl.tensor  # One value: the last round that a class is known to need.
    bits: tl.tensor  # (words, room): which boxes of each word of its stripe overlap it, from the stripe's start on.
    boxes: tl.tensor
    words: tl.tensor
    room: tl.tensor


def suppress(
    indices: Tensor,
    dets: Tensor | None,
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    overlap: Overlap,
    score_threshold: float,
    max_num: int,
) -> None:
    """Set `indices` to the kept boxes by falling score and then -1s, and `dets` to their rows and scores, then 0s."""
    device, count, stripe = boxes.device, len(scores), _STRIPE_WORDS * _WORD.value
    most = max_num if 0 < max_num < count else count
    # Whether each rank is kept. Until `_line_up` clears it, it holds the unsorted keys.
    kept = ranking.room_for_keys(scores)
    keys, order = ranking.rank(kept, scores, score_threshold)
    classes = None if labels is None else gpu.step(_by_class, labels, order)

    # One class's stripe is a known part of the line. Those of several may lie anywhere after the earlier ones.
    room, rows = (min(count, stripe) if labels is None else count), _WORD.value * gpu.TILE_GROWTH
    words = min(gpu.blocks(count, _WORD.value), _STRIPE_WORDS)
    integers = gpu.workspace(TensorSpec((6 * count + words * room,), torch.int32), device)
    state = integers, gpu.pack_integers(count, words, room)
    table = gpu.workspace(TensorSpec((count, overlap.fields), sum_dtype(boxes.dtype)), device)
    # A fused multiply-add would round an area or a union differently from the other back ends.
    geometry = {"settings": overlap.settings, "FIELDS": overlap.fields, "enable_fp_fusion": False}
    ranked = gpu.strided(boxes), keys, order, classes, overlap.describe, _LINE
    gpu.launch(_line_up, (gpu.blocks(count, _LINE),), device, table, state, kept, *ranked, **geometry)

    registers = gpu.at_most_registers(255, device) if overlap.fields > 4 and table.itemsize == 4 else {}
    for number in range(gpu.blocks(count, stripe)):
        this_round = state, number, most, _STRIPE_WORDS
        span = min(room, count - number * stripe)
        grid = (min(gpu.blocks(span, rows) * words, _MOST_PROGRAMS),)
        pairs = table, float(overlap.threshold), overlap.suppresses, rows
        gpu.launch(_compare, grid, device, *this_round, *pairs, num_warps=1, **geometry, **registers)
        heads = 1 if labels is None else span
        grid = (min(gpu.blocks(heads, rows // 8), _MOST_PROGRAMS),)
        gpu.launch(_settle, grid, device, *this_round, kept, heads, rows, num_warps=1)
    ranking.list_kept(indices, dets, kept, order, boxes, scores, most)


def _by_class(labels: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """The label and the rank at each place in the line."""
    sorted_labels, ranks = labels.index_select(0, order).sort(stable=True)
    return sorted_labels, ranks


@gpu.kernel
def _line_up(
    table: tl.tensor,
    packed_state: tl.tuple,
    kept: tl.tensor,
    boxes: tl.tuple,
    keys: tl.tensor,
    order: tl.tensor,
    classes: tl.tuple | None,
    DESCRIBE: tl.constexpr,
    PLACES: tl.constexpr,
    settings: tl.tuple,
    FIELDS: tl.constexpr,
) -> None:
    state = _unpack(packed_state)
    count = state.boxes
    place = tl.program_id(0).to(tl.int64) * PLACES + tl.arange(0, PLACES)
    exists = place < count
    rank, head = place, tl.full(place.shape, 0, tl.int64)
    if classes is not None:
        rank, head = tl.load(classes[1] + place, exists, other=0), _first_alike(classes[0], place, exists)
    tl.store(state.rank + place, rank, exists)
    tl.store(state.head + place, tl.where(ranking.takes_part(keys, rank, exists), head, count), exists)
    tl.store(state.free + place, 1, exists)
    tl.store(state.tally + place, 0, exists)
    tl.store(state.last_round + place, 0, place == 0)
    tl.store(kept + place, 0, exists)

    pointer, box_stride, stride = gpu.unpack(boxes)
    fields = DESCRIBE(pointer + tl.load(order + rank, exists, other=0) * box_stride, stride, exists, settings)
    for field in tl.static_range(FIELDS):
        tl.store(table + place * FIELDS + field, fields[field], exists)


@gpu.kernel
def _compare(
    packed_state: tl.tuple,
    number: tl.int32,
    most: tl.int64,
    STRIPE_WORDS: tl.constexpr,
    table: tl.tensor,
    threshold: tl.float64,
    SUPPRESSES: tl.constexpr,
    ROWS: tl.constexpr,
    settings: tl.tuple,
    FIELDS: tl.constexpr,
) -> None:
    """An item compares a row of boxes with one word of their stripe, and with as large a share of the survivors."""
    # Two tests of a larger shape would not fit the registers.
    UNROLLED: tl.constexpr = 2 if FIELDS == 4 else 1
    state = _unpack(packed_state)
    count, words, room = state.boxes, state.words, state.room
    start, limit = number.to(tl.int64) * (STRIPE_WORDS * _WORD), tl.full((), threshold, table.dtype.element_ty)
    items = (tl.minimum(room, count - start) + ROWS - 1) // ROWS * words
    for item in range(tl.program_id(0), tl.where(tl.load(state.last_round) >= number, items, 0), tl.num_programs(0)):
        word, slot = (item % words).to(tl.int32), item // words * ROWS + tl.arange(0, ROWS)
        place = start + slot
        head = tl.load(state.head + place, (slot < room) & (place < count), other=count)
        depth = slot - head
        is_due = (depth >= 0) & (depth < STRIPE_WORDS * _WORD) & (place < count)
        tally = tl.load(state.tally + head, is_due, other=0)
        is_due &= tally < most
        # How many of the survivors, and of the word's boxes, each box meets in this item.
        share = (tally + STRIPE_WORDS - 1) // STRIPE_WORDS
        rivals = tl.where(is_due, tl.minimum(tally - word * share, share), 0)
        neighbours = tl.where(is_due, tl.minimum(depth - word * _WORD, _WORD), 0).to(tl.int32)
        own = gpu.load_fields(table, place, (rivals > 0) | (neighbours > 0), FIELDS)

        is_hit = slot < 0
        for step in tl.range(tl.max(rivals), loop_unroll_factor=UNROLLED):
            wanted = (step < rivals) & ~is_hit
            survivor = tl.load(state.survivors + head + (word * share + step), wanted, other=0).to(tl.int64)
            is_hit |= wanted & SUPPRESSES(gpu.load_fields(table, survivor, wanted, FIELDS), own, limit, settings)
        tl.store(state.free + place, 0, is_hit)

        overlaps, first = tl.full(slot.shape, 0, tl.int32), start + head + word * _WORD
        for step in tl.range(tl.max(tl.where(is_hit, 0, neighbours)), loop_unroll_factor=UNROLLED):
            wanted = (step < neighbours) & ~is_hit
            meets = wanted & SUPPRESSES(gpu.load_fields(table, first + step, wanted, FIELDS), own, limit, settings)
            overlaps |= meets.to(tl.int32) << step
        tl.store(state.bits + word * room + slot, overlaps, is_due & (depth >= word * _WORD))


@gpu.kernel
def _settle(
    packed_state: tl.tuple,
    number: tl.int32,
    most: tl.int64,
    STRIPE_WORDS: tl.constexpr,
    kept: tl.tensor,
    heads: tl.int64,
    ROWS: tl.constexpr,
) -> None:
    """A program looks for classes at every so many places, so that neighbouring ones fall to different programs."""
    state = _unpack(packed_state)
    count = state.boxes
    start, programs = number.to(tl.int64) * (STRIPE_WORDS * _WORD), tl.num_programs(0).to(tl.int64)
    for first in range(tl.program_id(0), tl.where(tl.load(state.last_round) >= number, heads, 0), programs * ROWS):
        places = first + tl.arange(0, ROWS) * programs
        is_due = tl.load(state.head + places + start, places < heads, other=-1) == places
        is_due &= tl.load(state.tally + places, is_due, other=0) < most
        head = tl.min(tl.where(is_due, places, count))
        while head < count:
            tally = _settle_stripe(state, kept, head, start, most, STRIPE_WORDS)
            after = head + start + STRIPE_WORDS * _WORD
            if (tally < most) & (tl.load(state.head + after, after < count, other=-1) == head):
                tl.store(state.last_round, number + 1)
            head = tl.min(tl.where(is_due & (places > head), places, count))


@triton.jit
def _settle_stripe(
    state: _State,
    kept: tl.tensor,
    head: tl.tensor,
    start: tl.tensor,
    most: tl.tensor,
    STRIPE_WORDS: tl.constexpr,
) -> tl.tensor:
    """Add the stripe's survivors to those of its class, and return how many they are now."""
    count, room, lanes = state.boxes, state.room, tl.arange(0, _WORD)
    firsts = head + start + tl.arange(0, STRIPE_WORDS) * _WORD
    words = tl.sum((tl.load(state.head + firsts, firsts < count, other=-1) == head).to(tl.int32))
    tally, word = tl.load(state.tally + head), tl.full((), 0, tl.int32)
    # Bit w of a lane: a survivor of this stripe overlaps that lane's box in word w.
    hit = tl.full(lanes.shape, 0, tl.int64)
    while (word < words) & (tally < most):
        slot = head + word * _WORD + lanes
        place, column = start + slot, state.bits + word * room
        is_member = tl.load(state.head + place, place < count, other=-1) == head
        is_free = (tl.load(state.free + place, is_member, other=0) != 0) & ((hit >> word) & 1 == 0)
        within_word, rank = tl.load(column + slot, is_member, other=0), tl.load(state.rank + place, is_member, other=0)

        # Each pass settles one more link of every chain of overlaps, and chains are seldom longer than three.
        guess, settled = tl.full((), 0, tl.int32), tl.sum(is_free.to(tl.int32) << lanes)
        while guess != settled:
            guess = settled
            settled = tl.sum((is_free & ((within_word & guess) == 0)).to(tl.int32) << lanes)
        survives = (settled >> lanes) & 1
        tl.store(state.survivors + head + tally + tl.cumsum(survives, axis=0) - 1, place, survives != 0)
        tl.store(kept + rank, 1, survives != 0)
        tally += tl.sum(survives)

        word += 1
        for batch in range(word, tl.where(settled != 0, words, 0), 16):
            later = batch + tl.arange(0, 16)[:, None]
            slots = head + later * _WORD + lanes[None, :]
            overlaps = tl.load(column + slots, (later < words) & (slots < room), other=0)
            hit |= tl.sum(((overlaps & settled) != 0).to(tl.int32) << (later - batch), axis=0).to(tl.int64) << batch
    tl.store(state.tally + head, tally)
    return tally


@triton.jit
def _unpack(packed_state: tl.tuple) -> _State:
    count, words, room = gpu.unpack_integers(packed_state[1])
    rank, head, free, survivors, tally, last_round, bits = [packed_state[0] + i * count for i in (0, 1, 2, 3, 4, 5, 6)]
    return _State(rank, head, free, survivors, tally, last_round, bits, count, words, room)


@triton.jit
def _first_alike(labels: tl.tensor, place: tl.tensor, exists: tl.tensor) -> tl.tensor:
    """The first of the sorted labels that equals each place's, by bisection."""
    label, low, high = tl.load(labels + place, exists), tl.full(place.shape, 0, tl.int64), place
    length = tl.program_id(0).to(tl.int64) * place.shape[0] + place.shape[0]
    while length > 0:
        middle = (low + high) >> 1
        is_before = tl.load(labels + middle, exists) < label
        low, high, length = tl.where(is_before, middle + 1, low), tl.where(is_before, high, middle), length >> 1
    return low
