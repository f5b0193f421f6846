"""Results whose length depends on the data.

A registered operator's outputs have sizes that its inputs' sizes decide, so it pads such a result along the first
dimension, and says how long it is: by a count, or by padding a vector of indices with -1.
"""

import numpy as np
import torch
from torch import Tensor

from ..torch_internals import break_graph, is_fake_without_symbols
from .eager import has_values, is_plain


def pad_into(output: Tensor, result: Tensor, filler: float) -> None:
    output[: len(result)] = result
    output[len(result) :] = filler


def trim(op: str, length: Tensor, *padded: Tensor) -> list[Tensor]:
    """Copies of padded results, without their padding. A traced graph finds the length anew each time it runs.

    Args:
        length: A count with no dimensions, or the indices.
    """
    if is_plain([length, *padded]):
        count = count_of(length)
        # narrow_copy has no derivative in PyTorch 2.11.
        return [tensor.narrow(0, 0, count).clone() for tensor in padded]
    _check_sizes_may_vary(op, length)
    exists = torch.arange(padded[0].shape[0], device=length.device) < length if length.dim() == 0 else length >= 0
    rows = exists.nonzero()[:, 0]
    return [tensor.index_select(0, rows) for tensor in padded]


def count_of(length: Tensor) -> int:
    """The rows before the padding, in a plain call."""
    if length.dim() == 0:
        return int(length)
    # PyTorch's comparison and sum take longer than suppressing a hundred boxes.
    return int(np.count_nonzero(length.numpy() >= 0) if length.is_cpu else (length >= 0).sum())


def check_eager(op: str, subject: str, tensor: Tensor) -> None:
    """Refuse to trace a loop or a list whose length the values decide. A graph would keep the one that it saw."""
    reason = f"{op}: the data decides how many {subject} there are, so no graph can hold this call"
    if torch.compiler.is_dynamo_compiling():
        break_graph(reason)
    elif not has_values(tensor):
        raise NotImplementedError(reason)


def _check_sizes_may_vary(op: str, tensor: Tensor) -> None:
    """Refuse a tensor without values, unless its tracer can give a symbol to a size that they decide."""
    if torch.compiler.is_compiling():
        return
    if tensor.is_meta or is_fake_without_symbols(tensor):
        raise NotImplementedError(f"{op}: the values decide the result's size, and this tensor has none")
