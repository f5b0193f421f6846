from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._runtime.checks import check_float, check_shape, check_tensor
from .._runtime.dispatch.eager import is_plain

_NAME = "active_rotated_filter"


def active_rotated_filter(input: Tensor, indices: Tensor) -> Tensor:
    """Make turned copies of a convolution's filters (Zhou et al., Oriented Response Networks).

    Copy ``r`` of a filter has the weight of cell ``(o, i, j)`` at place ``indices[o, i, j, r]``, which counts the cells
    from 1. A place that no cell names is 0, and of several cells the last wins.

    Args:
        input: The filters, ``(Co, Ci, O, kh, kw)``.
        indices: ``(O, kh, kw, R)`` integers. One that is out of range raises in an eager call on the CPU. Elsewhere it
            makes its copy NaN.

    Returns:
        ``(Co * R, Ci * O, kh, kw)``.
    """
    source, is_named, is_sound = sources(input, indices)
    filters, channels, orientations, height, width = input.shape
    cells, copies = input.flatten(2)[:, None], source.shape[0]
    output = cells.expand(-1, copies, -1, -1).gather(3, source[:, None].expand(filters, -1, channels, -1))
    # A plain call on the CPU may look, and skip a pass that would change nothing.
    if not (is_plain([is_named]) and is_named.is_cpu and is_named.all()):
        output = output.where(is_named[:, None], 0).where(is_sound[:, None, None], torch.nan)
    return output.reshape(filters * copies, channels * orientations, height, width)


def sources(input: Tensor, indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The cell that each place of each copy takes, whether there is one, and which copies' indices are in range."""
    check_tensor(_NAME, "input", input)
    check_tensor(_NAME, "indices", indices)
    shape = check_shape(_NAME, "input", input, "Co", "Ci", "O", "kh", "kw")
    check_shape(_NAME, "indices", indices, *shape[2:], "R")
    check_float(_NAME, "input", input)
    if indices.is_floating_point() or indices.is_complex() or indices.dtype == torch.bool:
        raise TypeError(f"{_NAME}: indices must be integers, got {indices.dtype}")
    places = indices.to(input.device, torch.int64).flatten(0, 2).T
    copies, cells = places.shape
    in_range = (places >= 1) & (places <= cells)
    if is_plain([places]) and places.is_cpu and not in_range.all():
        raise IndexError(f"{_NAME}: indices must be in [1, {cells}], got {int(places[~in_range][0])}")
    numbers = torch.arange(cells, device=input.device).expand(copies, -1)
    last = places.new_full((copies, cells + 1), -1).scatter_reduce(1, places.where(in_range, 0), numbers, "amax")[:, 1:]
    return last.clamp(min=0), last >= 0, in_range.all(1)


def examples(features: Tensor) -> Iterator[partial[Any]]:
    filters = features.detach()[:, :, None, :3, :3].clone().requires_grad_()
    yield partial(active_rotated_filter, filters, torch.rand(9, 8).argsort(0).view(1, 3, 3, 8).int() + 1)
