"""One program samples a cloud. Its lanes are the threads of `ties`, so each follows the furthest of its own points."""

import triton
import triton.language as tl
from torch import Tensor

from ..._engines.neighbours.gpu import EXACT, distances, planar
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, sum_dtype
from .ties import thread_bits

_NOBODY = tl.constexpr(2**62)


def furthest_point_sample(call: Call) -> None:
    _launch(call, planar(call.points, sum_dtype(call.points.dtype)), call.points.shape[2])


def furthest_point_sample_with_dist(call: Call) -> None:
    _launch(call, gpu.contiguous(call.points), 0)


def _launch(call: Call, points: Tensor, axes: int) -> None:
    clouds, count, _ = call.points.shape
    reach = gpu.workspace(TensorSpec((clouds, count), sum_dtype(points.dtype)), points.device)
    sizes = count, call.output.shape[1], thread_bits(count, call.tie_width)
    arguments = call.output, points, reach, *sizes, axes, call.tie_width
    # Left to itself the assembler spills float64 coordinates, and held to this it spills features.
    registers = gpu.at_most_registers(128, points.device) if axes <= 3 else {}
    gpu.launch(_sample, (clouds,), points.device, *arguments, num_warps=call.tie_width // 64, **registers, **EXACT)


@gpu.kernel
def _sample(
    output: tl.tensor,
    points: tl.tensor,
    reach: tl.tensor,
    count: tl.int64,
    wanted: tl.int64,
    bits: tl.int32,
    AXES: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """With no `AXES`, `points` holds the distances."""
    cloud, lane, threads = tl.program_id(0).to(tl.int64), tl.arange(0, LANES), 1 << bits
    points, reach = points + cloud * count * (AXES if AXES else count), reach + cloud * count
    backwards, first_placed = tl.zeros_like(lane), tl.zeros_like(lane) + count
    for bit in range(bits):
        backwards = backwards << 1 | lane >> bit & 1
    for first in range(0, count, threads):
        exists = (lane < threads) & (first + lane < count)
        is_placed = _is_placed(points, first + lane, exists, count, AXES)
        tl.store(reach + first + lane, tl.where(is_placed, float("inf"), -float("inf")), exists)
        first_placed = tl.where(is_placed, tl.minimum(first_placed, first + lane), first_placed)
    chosen, waiting = tl.min(first_placed), tl.zeros_like(count)
    is_exhausted, chosen = chosen == count, chosen % count
    for taken in range(wanted):
        if is_exhausted:
            while (waiting < count) & _is_placed(points, waiting, waiting < count, count, AXES):
                waiting += 1
            chosen, waiting = tl.where(waiting < count, waiting, chosen), waiting + 1
        tl.store(output + cloud * wanted + taken, chosen)
        furthest, winner = tl.full((LANES,), -float("inf"), reach.dtype.element_ty), lane.to(tl.int64)
        for first in range(0, count, threads):
            index, exists = first + lane, (lane < threads) & (first + lane < count)
            if AXES:
                squares = distances(points + index, count, exists, points + chosen, count, AXES)
            else:
                squares = gpu.load(points + chosen * count + index, exists)
            held = tl.load(reach + index, exists, other=-float("inf"))
            tl.store(reach + index, squares, exists & (squares < held))
            held = tl.where(squares < held, squares, held)
            furthest, winner = tl.maximum(held, furthest), tl.where(held > furthest, index, winner)
        best = tl.max(furthest)
        ranks = tl.where((furthest == best) & (lane < threads), backwards.to(tl.int64) << 32 | winner, _NOBODY)
        chosen, is_exhausted = tl.min(ranks) & 0xFFFFFFFF, best <= 0


@triton.jit
def _is_placed(
    points: tl.tensor, index: tl.tensor, exists: tl.tensor, count: tl.tensor, AXES: tl.constexpr
) -> tl.tensor:
    flaws = gpu.load(points + index * (1 if AXES else count + 1), exists) * 0
    for axis in range(1, AXES):
        flaws += gpu.load(points + axis * count + index, exists) * 0
    return exists & (flaws == 0)
