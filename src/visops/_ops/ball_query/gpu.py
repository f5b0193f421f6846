"""A warp scans the cloud for one ball, and stops when that is full."""

import torch
import triton.language as tl
from torch import Tensor

from ..._engines.neighbours.clouds import spans_for
from ..._engines.neighbours.gpu import EXACT, distances, planar
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype
from .op import squared


def ball_query(call: Call) -> None:
    _query(call, None)


def stack_ball_query(call: Call) -> None:
    _query(call, gpu.step(_spans, len(call.center_xyz), call.center_xyz_batch_cnt, len(call.xyz), call.xyz_batch_cnt))


def _spans(rows: int, lengths: Tensor, other_rows: int, other_lengths: Tensor) -> Tensor:
    return torch.stack(spans_for(rows, lengths, other_rows, other_lengths), 1)


def _query(call: Call, spans: Tensor | None) -> None:
    real, wanted = geometry_dtype(call.xyz, call.center_xyz), call.sample_num
    points, centres = planar(call.xyz, real), planar(call.center_xyz, real)
    sizes, radii = (points.shape[-1], centres.shape[-1]), (squared(call.min_radius), squared(call.max_radius))
    arguments = call.output, points, centres, spans, *sizes, *radii, wanted, 128 * gpu.TILE_GROWTH
    gpu.launch(_scan, (call.output.numel() // wanted,), points.device, *arguments, num_warps=1, **EXACT)


@gpu.kernel
def _scan(
    output: tl.tensor,
    points: tl.tensor,
    centres: tl.tensor,
    spans: tl.tensor | None,
    size: tl.int64,
    count: tl.int64,
    inner: tl.float32,
    outer: tl.float32,
    WANTED: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    row, lane = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    output, centre = output + row * WANTED, centres + row // count * 3 * count + row % count
    if spans is None:
        points, length = points + row // count * 3 * size, size.to(tl.int32)
    else:
        start = tl.load(spans + 2 * row)
        points, length = points + start, (tl.load(spans + 2 * row + 1) - start).to(tl.int32)
    first, found, lowest = tl.zeros_like(length), tl.zeros_like(length), tl.zeros_like(lane) + length
    while (first < length) & (found < WANTED):
        squares = distances(points + first + lane, size, first + lane < length, centre, count, 3)
        is_hit = (squares >= inner) & (squares < outer) | (squares == 0)
        hits = tl.sum(is_hit.to(tl.int32))
        if hits > 0:
            slot = found + tl.cumsum(is_hit.to(tl.int32), 0) - 1
            tl.store(output + slot, first + lane, is_hit & (slot < WANTED))
            lowest = tl.where(is_hit, tl.minimum(lowest, first + lane), lowest)
        first, found = first + LANES, found + hits
    filler = tl.where(found > 0, tl.min(lowest), 0)
    for done in range(0, WANTED, LANES):
        slot = done + lane
        values = filler if spans is None else tl.where((slot == 0) & (found == 0), -1, filler)
        tl.store(output + slot, values, (slot >= found) & (slot < WANTED))
