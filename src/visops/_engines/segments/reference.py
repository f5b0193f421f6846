"""A row that belongs nowhere has the number of segments for its own."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._runtime.memory import sum_dtype


def ranks_in_runs(ordered: Tensor) -> Tensor:
    """How many equal keys come before each of some sorted ones."""
    return torch.arange(len(ordered), device=ordered.device) - torch.searchsorted(ordered, ordered)


def sizes_of(segments: Tensor, count: int) -> Tensor:
    """``torch.bincount`` would wait for a GPU."""
    return segments.new_zeros(count + 1).index_add_(0, segments, torch.ones_like(segments))[:count]


def sums_of(rows: Tensor, segments: Tensor, count: int) -> Tensor:
    rows = rows.to(sum_dtype(rows.dtype))
    return rows.new_zeros(count + 1, rows.shape[1]).index_add_(0, segments, rows)[:count]


def maxima_of(rows: Tensor, segments: Tensor, count: int) -> Tensor:
    start = rows.new_full((count + 1, rows.shape[1]), -torch.inf)
    return start.scatter_reduce_(0, segments[:, None].expand_as(rows), rows, "amax")[:count]


def to_members(values: Tensor, segments: Tensor, filler: float = 0) -> Tensor:
    return pad(values, (0, 0, 0, 1), value=filler)[segments]


def reaches(rows: Tensor, maxima: Tensor) -> Tensor:
    return (rows == maxima) | rows.isnan()


def winners_of(rows: Tensor, segments: Tensor, maxima: Tensor) -> Tensor:
    """The first row that reaches each maximum, or the number of rows."""
    number = torch.arange(len(rows), dtype=torch.int32, device=rows.device)[:, None]
    candidates = number.where(reaches(rows, to_members(maxima, segments)), len(rows))
    start = candidates.new_full((len(maxima) + 1, rows.shape[1]), len(rows))
    return start.scatter_reduce_(0, segments[:, None].expand_as(rows), candidates, "amin")[:-1]


def to_winners(grads: Tensor, rows: Tensor, segments: Tensor, maxima: Tensor) -> Tensor:
    number = torch.arange(len(rows), device=rows.device)[:, None]
    return to_members(grads, segments).where(to_members(winners_of(rows, segments, maxima), segments, -1) == number, 0)
