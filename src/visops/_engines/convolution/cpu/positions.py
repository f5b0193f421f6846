"""Moving the channels at chosen positions of a map to and from the rows of a matrix.

A position is ``(image * H + y) * W + x``. `positions` lists them in rising order, or is None for all.
"""

from torch import Tensor

from ...._runtime.cpu.language import Pair, Pointer, Task, View, at, copy_matrix, inline, kernel, minimum, workspace
from ...._runtime.memory import TensorSpec, sum_dtype

_ITEM_POSITIONS = 64
# Fewer elements than this do not repay waking another thread.
_THREAD_ELEMENTS = 1 << 15


def as_rows(features: Tensor, positions: Tensor | None = None) -> Tensor:
    """A contiguous ``(positions, C)`` matrix, in the dtype of sums."""
    images, channels, height, width = features.shape
    by_pixel = features.permute(0, 2, 3, 1)
    if positions is None and features.dtype == sum_dtype(features.dtype) and by_pixel.is_contiguous():
        return by_pixel.view(-1, channels)
    count = images * height * width if positions is None else len(positions)
    rows = workspace(TensorSpec((count, channels), sum_dtype(features.dtype)))
    _read_rows(
        -(-count // _ITEM_POSITIONS), rows, features.flatten(2), positions, threads=1 + rows.numel() // _THREAD_ELEMENTS
    )
    return rows


@inline
def position_at(positions: View[int] | None, row: int) -> int:
    if positions is None:
        return row
    return positions[row]


@inline
def write_rows(
    planes: View, channel: int, channels: int, rows: Pointer, stride: int, positions: View[int] | None, span: Pair
) -> None:
    """Write the rows for ``positions[span[0]:span[1]]`` to some channels of ``(N, C, H * W)`` planes."""
    row, end = span
    while row < end:
        image, pixel, count = _run(positions, row, end, planes.shape[2])
        to, strides = at(planes, image, channel, pixel), (planes.strides[2], planes.strides[1])
        copy_matrix(to, strides, rows + (row - span[0]) * stride, (stride, 1), count, channels)
        row += count


@kernel
def _read_rows(task: Task, rows: View, planes: View, positions: View[int] | None) -> None:
    channels, strides = planes.shape[1], (planes.strides[2], planes.strides[1])
    for item in task:
        row, end = item * _ITEM_POSITIONS, minimum((item + 1) * _ITEM_POSITIONS, rows.shape[0])
        while row < end:
            image, pixel, count = _run(positions, row, end, planes.shape[2])
            copy_matrix(at(rows, row), (channels, 1), at(planes, image, 0, pixel), strides, count, channels)
            row += count


@inline
def _run(positions: View[int] | None, row: int, end: int, pixels: int) -> tuple[int, int, int]:
    """The image and pixel of a row, and how many rows from there on are consecutive pixels of that image."""
    first = position_at(positions, row)
    most, count = minimum(end - row, pixels - first % pixels), 1
    while count < most and position_at(positions, row + count) == first + count:
        count += 1
    return first // pixels, first % pixels, count
