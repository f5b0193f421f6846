"""From scores to ranks, and from the ranks that were kept to the result."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._runtime import gpu
from ..._runtime.memory import TensorSpec

_BOXES = 128 * gpu.TILE_GROWTH


def room_for_keys(scores: Tensor) -> Tensor:
    return gpu.workspace(TensorSpec(scores.shape, torch.int64 if scores.itemsize == 8 else torch.int32), scores.device)


def rank(keys: Tensor, scores: Tensor, score_threshold: float) -> tuple[Tensor, Tensor]:
    """The key and the index of each rank: NaN first, equal scores in their order, and last those that take no part."""
    count = len(scores)
    settings = count, float(score_threshold), score_threshold > 0, _BOXES
    gpu.launch(_make_keys, (gpu.blocks(count, _BOXES),), scores.device, keys, gpu.strided(scores), *settings)
    sorted_keys, order = gpu.step(lambda keys: keys.sort(stable=True), keys)
    return sorted_keys, order


def list_kept(
    indices: Tensor, dets: Tensor | None, kept: Tensor, order: Tensor, boxes: Tensor, scores: Tensor, most: int
) -> None:
    count, totals = len(kept), gpu.step(Tensor.cumsum, kept, 0)
    rows = None if dets is None else (dets, gpu.strided(boxes), gpu.strided(scores))
    arguments = indices, rows, kept, totals, order, count, most, boxes.shape[1], _BOXES
    gpu.launch(_list_kept, (gpu.blocks(count, _BOXES),), kept.device, *arguments)


@triton.jit
def takes_part(keys: tl.tensor, rank: tl.tensor, exists: tl.tensor) -> tl.tensor:
    return tl.load(keys + rank, exists, other=0) != keys.dtype.element_ty.get_int_max_value()


@gpu.kernel
def _make_keys(
    keys: tl.tensor,
    scores: tl.tuple,
    count: tl.int64,
    threshold: tl.float64,
    HAS_THRESHOLD: tl.constexpr,
    BOXES: tl.constexpr,
) -> None:
    """Integers that rise as the scores fall. A radix sort of floats would tell two zeros apart, and two NaNs."""
    LARGEST: tl.constexpr = keys.dtype.element_ty.get_int_max_value()
    index = tl.program_id(0).to(tl.int64) * BOXES + tl.arange(0, BOXES)
    pointer, stride = gpu.unpack(scores)
    score = gpu.load(pointer + index * stride, index < count)
    magnitude = score.to(keys.dtype.element_ty, bitcast=True) & LARGEST
    key = tl.where(score != score, -LARGEST, tl.where(score > 0, -magnitude, magnitude))
    if HAS_THRESHOLD:
        key = tl.where(score > tl.full((), threshold, score.dtype), key, LARGEST)
    tl.store(keys + index, key, index < count)


@gpu.kernel
def _list_kept(
    indices: tl.tensor,
    rows: tl.tuple | None,
    kept: tl.tensor,
    totals: tl.tensor,
    order: tl.tensor,
    count: tl.int64,
    most: tl.int64,
    COORDINATES: tl.constexpr,
    BOXES: tl.constexpr,
) -> None:
    """The kept ranks take the first rows and the others write the padding, so each row is written once."""
    rank = tl.program_id(0).to(tl.int64) * BOXES + tl.arange(0, BOXES)
    exists = rank < count
    is_kept, total = tl.load(kept + rank, exists, other=0) != 0, tl.load(totals + rank, exists, other=0)
    row = tl.where(is_kept, total - 1, tl.load(totals + count - 1) + rank - total)
    is_kept &= row < most
    index = tl.load(order + rank, is_kept, other=-1)
    tl.store(indices + row, index, exists)
    if rows is not None:
        boxes, box_stride, stride = gpu.unpack(rows[1])
        scores, score_stride = gpu.unpack(rows[2])
        to = rows[0] + row * (COORDINATES + 1)
        for field in tl.static_range(COORDINATES):
            gpu.store(to + field, gpu.load(boxes + index * box_stride + field * stride, is_kept), exists)
        gpu.store(to + COORDINATES, gpu.load(scores + index * score_stride, is_kept), exists)
