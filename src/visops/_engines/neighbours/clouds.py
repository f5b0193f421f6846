"""Checks of point clouds, in a batch ``(B, N, D)`` or stacked ``(N1 + N2 + ..., D)`` with their lengths."""

import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_indices, check_range, check_shape, check_tensor
from ..._runtime.dispatch.onnx import is_exporting

# Indices are int32, with room to spare for padding.
MOST_POINTS = 2**30
# The neighbours of one point are sorted in time that grows with their number squared.
MOST_NEIGHBOURS = 4096
# DGCNN searches among features.
MOST_DIMENSIONS = 1024


def check_cloud(op: str, name: str, points: Tensor, *sizes: int | str) -> torch.Size:
    check_tensor(op, name, points)
    shape = check_shape(op, name, points, *sizes)
    check_float(op, name, points)
    if shape[-1] == 0:
        raise ValueError(f"{op}: {name} must have at least one coordinate, got shape {tuple(shape)}")
    # A comparison would tie an exported program to this limit.
    if type(shape[-2]) is int:
        check_range(op, f"the number of points in {name}", shape[-2], 0, MOST_POINTS)
    return shape


def are_stacked(op: str, **lengths: Tensor | None) -> bool:
    """Whether a call gives the lengths of two stacks. It may not give one alone."""
    given = [name for name, value in lengths.items() if value is not None]
    if len(given) == 1:
        raise ValueError(f"{op}: {' and '.join(lengths)} go together, got only {given[0]}")
    return len(given) == 2


def check_stacks(op: str, **lengths: Tensor) -> None:
    clouds: int | str = "B"
    for name, tensor in lengths.items():
        (clouds,) = check_shape(op, name, tensor, clouds)
        check_indices(op, name, tensor)


def check_lengths(op: str, name: str, lengths: Tensor, stack: Tensor) -> None:
    """On a GPU, where this would stall the host, `starts_of` keeps the clouds inside the stack."""
    if lengths.is_cpu and (min(values := lengths.tolist(), default=0) < 0 or sum(values) != len(stack)):
        raise ValueError(f"{op}: {name} must be lengths that add up to the stack's {len(stack)} rows, got {values}")


def starts_of(lengths: Tensor, rows: int) -> Tensor:
    """The first row of each cloud of a stack, and then the end of the last."""
    return torch.cat([lengths.new_zeros(1), lengths.clamp(0, rows)]).cumsum(0).clamp(max=rows)


def spans_for(rows: int, lengths: Tensor, other_rows: int, other_lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of a stack, where the same cloud starts and ends in another stack."""
    row = torch.arange(rows, device=lengths.device)
    ends = starts_of(lengths, rows)[1:]
    # ONNX has no binary search.
    cloud = (row[:, None] >= ends).sum(1) if is_exporting() else torch.searchsorted(ends, row, right=True)
    starts = starts_of(other_lengths, other_rows)
    return starts[cloud], torch.cat([starts[1:], starts[-1:]])[cloud]
