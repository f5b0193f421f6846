"""Suppression on the GPU, with no host synchronisation and memory that is linear in the box count.

The ranked boxes are taken a stripe at a time. All programs first compare the stripe's boxes with the boxes before
them: a survivor of an earlier stripe suppresses at once, and an overlap within the stripe becomes a bit. One program
then settles the stripe from those bits, a word of 64 boxes at a time.
"""

import torch
import triton
import triton.language as tl

from ..._runtime import gpu, memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype

_WORD = tl.constexpr(64)
_STRIPE_WORDS = 64


def nms(call: Call) -> None:
    indices, boxes, scores = call.indices, call.boxes, call.scores
    device, count, stripe = boxes.device, len(scores), _STRIPE_WORDS * _WORD.value
    # Adding zero makes both zeros alike, and a radix sort would put a NaN with its sign bit set last.
    scores = scores.to(sum_dtype(scores.dtype))
    scores, order = (scores + 0).masked_fill_(scores.isnan(), torch.nan).sort(descending=True, stable=True)
    alive = scores > call.score_threshold if call.score_threshold > 0 else torch.ones_like(scores, dtype=torch.bool)
    ranked = boxes.index_select(0, order).to(sum_dtype(boxes.dtype)).contiguous()
    ranked_labels = None if call.labels is None else call.labels.index_select(0, order)
    overlaps = memory.allocate(TensorSpec((min(count, stripe), _STRIPE_WORDS), torch.int64), device)
    kept = indices.new_zeros(1)
    indices.fill_(-1)

    for start in range(0, count, stripe):
        stop = min(start + stripe, count)
        grid = gpu.blocks(stop, _WORD.value), gpu.blocks(stop - start, _WORD.value)
        threshold = float(call.iou_threshold)
        arguments = (overlaps, alive, ranked, ranked_labels, start, stop, threshold, call.offset, _STRIPE_WORDS)
        # A fused multiply-add would round the union differently from the other back ends.
        gpu.launch(_compare, grid, device, *arguments, num_warps=8, enable_fp_fusion=False)
        most = call.max_num if 0 < call.max_num < count else count
        gpu.launch(_settle, (1,), device, indices, kept, alive, overlaps, order, start, stop, most, _STRIPE_WORDS)


def nms_detections(call: Call) -> None:
    nms(call)
    rows = torch.cat([call.boxes, call.scores[:, None]], dim=1)
    call.dets.copy_(rows[call.indices].where(call.indices[:, None] >= 0, 0))


@gpu.kernel
def _compare(
    overlaps: tl.tensor,
    alive: tl.tensor,
    boxes: tl.tensor,
    labels: tl.tensor,
    start: tl.int64,
    stop: tl.int64,
    threshold: tl.float64,
    offset: tl.int32,
    STRIPE_WORDS: tl.constexpr,
) -> None:
    """Compare one word of the stripe's boxes with one word of earlier boxes."""
    lanes = tl.arange(0, _WORD)
    first_earlier, first_later = tl.program_id(0).to(tl.int64) * _WORD, start + tl.program_id(1).to(tl.int64) * _WORD
    if first_earlier <= first_later:
        earlier, later = first_earlier + lanes[None, :], first_later + lanes[:, None]
        x1, y1, x2, y2, area = _load_boxes(boxes, earlier, earlier < stop, offset)
        left, top, right, bottom, own_area = _load_boxes(boxes, later, later < stop, offset)
        width = tl.minimum(x2, right) - tl.maximum(x1, left) + offset
        height = tl.minimum(y2, bottom) - tl.maximum(y1, top) + offset
        shared = tl.maximum(width, 0.0) * tl.maximum(height, 0.0)
        hits = (gpu.divide(shared, area + own_area - shared) > tl.full((), threshold, shared.dtype)) & (earlier < later)
        if labels is not None:
            hits &= tl.load(labels + earlier, earlier < stop) == tl.load(labels + later, later < stop)

        rows = first_later + lanes
        if first_earlier < start:
            suppressed = tl.max((hits & (tl.load(alive + earlier) != 0)).to(tl.int32), axis=1) != 0
            tl.store(alive + rows, 0, suppressed & (rows < stop))
        else:
            words = tl.sum(hits.to(tl.int64) << lanes[None, :].to(tl.int64), axis=1)
            tl.store(overlaps + (rows - start) * STRIPE_WORDS + (first_earlier - start) // _WORD, words, rows < stop)


@gpu.kernel
def _settle(
    indices: tl.tensor,
    kept: tl.tensor,
    alive: tl.tensor,
    overlaps: tl.tensor,
    order: tl.tensor,
    start: tl.int64,
    stop: tl.int64,
    most: tl.int64,
    STRIPE_WORDS: tl.constexpr,
) -> None:
    """Decide which boxes of the stripe stay alive, and append them to the `kept` indices."""
    lanes, columns = tl.arange(0, _WORD).to(tl.int64), tl.arange(0, STRIPE_WORDS)
    survivors = tl.full((STRIPE_WORDS,), 0, tl.int64)
    count = tl.load(kept)
    for word in range(((stop - start + _WORD - 1) // _WORD).to(tl.int32)):
        rows = start + word * _WORD + lanes
        inside, words_at = rows < stop, overlaps + (rows - start) * STRIPE_WORDS
        with_earlier = tl.load(words_at[:, None] + columns[None, :], inside[:, None] & (columns < word)[None, :], 0)
        with_own = tl.load(words_at + word, inside, 0)
        free = tl.load(alive + rows, inside, 0) != 0
        free &= tl.max(((with_earlier & survivors[None, :]) != 0).to(tl.int32), axis=1) == 0

        # Each round settles one more link of every chain of overlaps, and chains are seldom longer than three.
        guess, settled = tl.full((), 0, tl.int64), tl.sum(free.to(tl.int64) << lanes)
        while guess != settled:
            guess = settled
            settled = tl.sum((free & ((with_own & guess) == 0)).to(tl.int64) << lanes)

        survives = (settled >> lanes) & 1
        survivors = tl.where(columns == word, settled, survivors)
        positions = count + tl.cumsum(survives, axis=0) - 1
        tl.store(indices + positions, tl.load(order + rows, inside), (survives != 0) & (positions < most))
        tl.store(alive + rows, survives != 0, inside)
        count += tl.sum(survives)
    tl.store(kept, count)


@triton.jit
def _load_boxes(boxes: tl.tensor, rows: tl.tensor, mask: tl.tensor, offset: tl.tensor) -> tl.tuple:
    x1, y1 = tl.load(boxes + 4 * rows, mask, 0.0), tl.load(boxes + 4 * rows + 1, mask, 0.0)
    x2, y2 = tl.load(boxes + 4 * rows + 2, mask, 0.0), tl.load(boxes + 4 * rows + 3, mask, 0.0)
    return x1, y1, x2, y2, (x2 - x1 + offset) * (y2 - y1 + offset)
