import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._engines.neighbours.clouds import spans_for
from ..._engines.neighbours.reference import first_marked, squared_distances
from ..._runtime import memory
from ..._runtime.dispatch.definitions import definition
from ..._runtime.dispatch.schema import Call
from .op import check_counts, squared


@definition(
    {"xyz": 0, "center_xyz": 0, "output": 0},
    {"center_xyz": 1, "output": 1},
    growth=lambda call: 1 + call.xyz.shape[1] // max(call.sample_num, 3) * 4,
)
def ball_query(xyz: Tensor, center_xyz: Tensor, min_radius: float, max_radius: float, sample_num: int) -> Tensor:
    return _first_hits(_hits(xyz, center_xyz, min_radius, max_radius), sample_num).clamp(min=0)


def stack_ball_query(call: Call) -> None:
    check_counts("ball_query", call)
    starts, ends = spans_for(len(call.center_xyz), call.center_xyz_batch_cnt, len(call.xyz), call.xyz_batch_cnt)
    for some in memory.slices(len(starts), memory.rows_in_chunk(call.xyz.numel() + call.sample_num)):
        call.output[some] = in_spans(call, call.center_xyz[some], starts[some, None], ends[some, None])


def in_spans(call: Call, centres: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    rows = torch.arange(call.xyz.shape[0], device=centres.device)
    hits = _hits(call.xyz, centres, call.min_radius, call.max_radius) & (rows >= starts) & (rows < ends)
    found = _first_hits(hits, call.sample_num)
    return (found - starts).where(found >= 0, pad(found[:, :1], (0, call.sample_num - 1)))


def _hits(points: Tensor, centres: Tensor, min_radius: float, max_radius: float) -> Tensor:
    squares = squared_distances(centres, points)
    return (squares >= squared(min_radius)) & (squares < squared(max_radius)) | (squares == 0)


def _first_hits(hits: Tensor, count: int) -> Tensor:
    """Spare slots repeat the first, or hold -1 if there is none."""
    first = first_marked(hits, count)
    return first.where(first >= 0, first[..., :1])
