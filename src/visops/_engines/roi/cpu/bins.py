"""A box's share of the output's gradient, with its channels side by side, for the map's gradient and the boxes'."""

from torch import Tensor

from ...._runtime.cpu.language import (
    Pair,
    Pointer,
    Task,
    View,
    at,
    copy_matrix,
    inline,
    maximum,
    minimum,
    one_register,
    prefetch,
    scratch,
)
from .blending import Grid

# The rows of bins that are taken at once.
TILE_ROWS = 16
_PREFETCHED_ELEMENTS = 1 << 10


def dense_bins(grads: Tensor) -> Tensor:
    """`grads`, or a copy in which one stride leads from each bin to the next."""
    return grads.flatten(2).unflatten(2, grads.shape[2:])


@inline
def new_tile(task: Task, grads: View, channels: int) -> Pointer:
    bins = minimum(TILE_ROWS, grads.shape[2]) * grads.shape[3] + one_register(grads.dtype).count
    return scratch(task, grads.stored, 0 if channels == 1 or grads.strides[1] == 1 else bins * channels)


@inline
def read_bins(grads: View, channel: int, channels: int, rows: Pair, tile: Pointer) -> Grid:
    """Some rows of a box's ``(C, Ph, Pw)`` gradient, with some channels side by side."""
    (_, height, width), (by_channel, by_row, by_column) = grads.shape, grads.strides
    if channels == 1 or by_channel == 1:
        return Grid(at(grads, channel), by_row, by_column, False)
    # Shuffles transpose no less than a register's width.
    count = minimum(maximum((rows[1] - rows[0]) * width, one_register(grads.dtype).count), height * width)
    first, by_bin = minimum(rows[0] * width, height * width - count), by_column if width > 1 else by_row
    copy_matrix(tile, (1, channels), at(grads, channel) + first * by_bin, (by_channel, by_bin), channels, count)
    return Grid(tile + -first * channels, width * channels, channels, False)


@inline
def prefetch_bins(grads: View, channel: int, channels: int) -> None:
    """A box's share of a contiguous gradient is too short for the hardware prefetcher to follow."""
    for i in range(0, minimum(channels * grads.strides[0], _PREFETCHED_ELEMENTS) if grads.strides[0] > 1 else 0, 16):
        prefetch(at(grads, channel) + i)
