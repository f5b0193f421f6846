"""Faults in the values of sites and pairs. On a GPU, where looking would stall the host, such entries are dropped."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .geometry import NAME


def check_inside(op: str, indices: Tensor, sides: Sequence[int]) -> None:
    if indices.is_cpu and (faulty := ((indices < 0) | (indices >= indices.new_tensor(sides))).any(1)).any():
        row = int(faulty.int().argmax())
        raise IndexError(f"{op}: row {row} of indices must lie within {list(sides)}, got {indices[row].tolist()}")


def check_sites(indices: Tensor, batch_size: int, shape: Sequence[int]) -> None:
    check_inside(NAME, indices, [batch_size, *shape])
    if indices.is_cpu:
        sites, counts = indices.unique(dim=0, return_counts=True)
        if len(sites) < len(indices):
            raise ValueError(f"{NAME}: the rows of indices must be distinct, got {sites[counts > 1][0].tolist()} twice")


def check_pairs(pairs: Tensor, pair_count: Tensor, inputs: int, outputs: int, inverse: bool) -> None:
    if not pairs.is_cpu:
        return
    for tap, count in enumerate(pair_count.tolist()):
        if not 0 <= count <= pairs.shape[2]:
            raise ValueError(f"{NAME}: pair_count must be in [0, {pairs.shape[2]}], got {count} for tap {tap}")
        for rows, limit in zip(pairs[tap, :, :count], (outputs, inputs) if inverse else (inputs, outputs), strict=True):
            if len(stray := rows[(rows < 0) | (rows >= limit)]):
                raise IndexError(
                    f"{NAME}: tap {tap} must pair rows below {limit}, got {int(stray[0])}. Layers that share an"
                    " indice_key must have the same sites."
                )
            if len(torch.unique(rows)) < count:
                raise ValueError(f"{NAME}: the rows of indices must be distinct, got a row that tap {tap} pairs twice")
