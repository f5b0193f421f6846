"""A box's bins on their way into an output.

Vectors go straight to a channels-last output, and through a tile that is then transposed to any other. A large output
is written past the caches: it would not stay there, and an ordinary store first reads the line that it overwrites.
"""

from typing import NamedTuple, overload

from torch import Tensor

from ...._runtime.cpu.language import (
    CACHE_LINE,
    STREAMED_BYTES,
    Opaque,
    Pointer,
    Scalar,
    Task,
    View,
    at,
    copy_matrix,
    fault_in,
    inline,
    maximum,
    minimum,
    pixel_stride,
    scratch,
    stream_run,
)
from .blending import Grid
from .parts import Division, Part, depth_of

_TILE_ELEMENTS = 1 << 18


class Writer(NamedTuple):
    output: View
    tile: Pointer
    transposed: Pointer
    rows: int  # of bins in the tile
    depth: int
    direct: bool
    streams: bool


def prepare_streaming(*outputs: Tensor) -> bool:
    """Whether to write these outputs past the caches. If so, their pages are faulted in first."""
    if sum(output.nbytes for output in outputs) < STREAMED_BYTES:
        return False
    for output in outputs:
        fault_in(output)
    # Streaming a part of a cache line is very slow.
    return all(output.stride(1) != 1 or output.shape[1] * output.itemsize % CACHE_LINE == 0 for output in outputs)


@overload
def new_writer(task: Task, output: View[Opaque], division: Division, streams: bool) -> Writer: ...
@overload
def new_writer(task: Task, output: None, division: Division, streams: bool) -> None: ...
@inline
def new_writer(task: Task, output: View | None, division: Division, streams: bool) -> Writer | None:
    """An output that is None has no writer, and the other functions skip that."""
    if output is None:
        return None
    (_, _, height, width), depth = output.shape, depth_of(division)
    rows = minimum(maximum(_TILE_ELEMENTS // (width * depth), 1), height)
    direct = depth == 1 or (output.strides[1] == 1 and depth == division.group_channels)
    size = 1 if direct else rows * width * depth
    tile, transposed = scratch(task, output.stored, size), scratch(task, output.stored, size if streams else 0)
    return Writer(output, tile, transposed, rows, depth, direct, streams)


@overload
def open_rows(writer: Writer, row: int, part: Part, top: int) -> Grid: ...
@overload
def open_rows(writer: None, row: int, part: Part, top: int) -> None: ...
@inline
def open_rows(writer: Writer | None, row: int, part: Part, top: int) -> Grid | None:
    """Where the box of an output's `row` puts `writer.rows` rows of bins from `top` on."""
    if writer is None:
        return None
    output = writer.output
    if writer.direct:
        streams = writer.streams and part.channels == output.shape[1] > 1
        return Grid(at(output, row, part.channel), output.strides[2], output.strides[3], streams)
    stride = output.shape[3] * writer.depth
    return Grid(writer.tile + -top * stride, stride, writer.depth, False)


@inline
def close_rows(writer: Writer | None, row: int, part: Part, top: int) -> None:
    if writer is None or writer.direct:
        return
    output, (_, _, height, width) = writer.output, writer.output.shape
    to, bins = at(output, row, part.channel, top), minimum(writer.rows, height - top) * width
    strides, tile_strides = (pixel_stride(output), output.strides[1]), (writer.depth, 1)
    if writer.streams and writer.rows == height and strides[0] == 1:
        copy_matrix(writer.transposed, strides, writer.tile, tile_strides, bins, part.channels)
        stream_run(to, writer.transposed, bins * part.channels)
    else:
        copy_matrix(to, strides, writer.tile, tile_strides, bins, part.channels)


@inline
def fill_box(writer: Writer | None, row: int, part: Part, value: Scalar) -> None:
    if writer is None:
        return
    output, writer.tile[0] = writer.output, value
    strides, bins = (pixel_stride(output), output.strides[1]), output.shape[2] * output.shape[3]
    copy_matrix(at(output, row, part.channel), strides, writer.tile, (0, 0), bins, part.channels)
