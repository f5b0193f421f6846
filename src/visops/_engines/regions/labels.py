"""Checking a map of labels, in which 0 is no label."""

import torch
from torch import Tensor

from ..._runtime.checks import check_indices, check_range, check_shape

# Each possible label takes some memory, whether or not a pixel has it.
MOST_LABELS = 1 << 22


def check_labels(op: str, name: str, labels: Tensor, count_name: str, count: int, least: int) -> torch.Size:
    check_indices(op, name, labels)
    check_range(op, count_name, count, least, MOST_LABELS)
    return check_shape(op, name, labels, "H", "W")


def check_label_values(op: str, name: str, labels: Tensor, last: int) -> None:
    strays = ((labels < 0) | (labels > last)).nonzero()
    if len(strays):
        row, column = strays[0].tolist()
        raise IndexError(
            f"{op}: {name} must be in [0, {last}], got {labels[row, column]} in row {row}, column {column}"
        )
