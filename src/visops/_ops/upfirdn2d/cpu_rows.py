"""Packing, summing and writing one row. A channels-last map is a plane whose pixels are several values deep.

A phase reads every `down`-th pixel and writes every `up`-th. Where a pixel is *deep*, and fills a register, vectors
simply step from one to the next. Otherwise the row is first dealt out to `down` runs, and the phases are woven together
at the end, so that vectors run across pixels.
"""

from typing import NamedTuple

from ..._runtime.cpu.language import (
    Lanes,
    Pair,
    Pointer,
    Scalar,
    Vector,
    copy_matrix,
    copy_run,
    deinterleave,
    fill,
    fma,
    inline,
    interleave,
    load,
    maximum,
    minimum,
    noinline,
    one_register,
    prefetch,
    splat,
    store,
    stream,
)


class Layout(NamedTuple):
    up: int
    down: int
    depth: int
    run: int  # The room for a run or a phase, in values.
    streams: int
    lanes: Lanes
    pixel: Lanes  # Enough for a pixel that is not deep.


class Plane(NamedTuple):
    origin: Pointer
    strides: tuple[int, ...]  # along the depth, down, and across
    height: int
    width: int


class Term(NamedTuple):
    """Values, by the place of the first, and their weight."""

    place: int
    weight: Scalar


class Ahead(NamedTuple):
    """The input that the output row after the next adds to the ring."""

    plane: Plane
    top: int
    bottom: int
    left: int


Terms = tuple[Pointer[Term], int]


@inline
def _is_deep(layout: Layout) -> bool:
    return layout.depth >= one_register(layout.lanes.dtype).count


@inline
def place_of(pixel: int, layout: Layout) -> int:
    """Where a pixel lies in a packed row."""
    if _is_deep(layout):
        return pixel * layout.depth
    return pixel % layout.down * layout.run + pixel // layout.down * layout.depth


@noinline
def pack(to: Pointer, plane: Plane, row: int, span: Pair, layout: Layout, line: Pointer) -> None:
    """Copy a range of a row's pixels. Those beyond the map are zeros."""
    depth, down, (by_depth, by_row, by_column) = layout.depth, layout.down, plane.strides
    start = minimum(maximum(span[0], 0), span[1])
    stop, is_dealt = maximum(minimum(span[1], plane.width), start), down > 1 and not _is_deep(layout)
    whole, pixels = line if is_dealt else to, plane.origin + (row * by_row + start * by_column)
    fill(whole, (start - span[0]) * depth, 0)
    fill(whole + (stop - span[0]) * depth, (span[1] - stop) * depth, 0)
    if by_column == depth and (by_depth == 1 or depth == 1):
        copy_run(whole + (start - span[0]) * depth, pixels, (stop - start) * depth)
    else:
        copy_matrix(whole + (start - span[0]) * depth, (1, depth), pixels, (by_depth, by_column), depth, stop - start)
    if is_dealt and depth == 1:
        deinterleave(to, layout.run, line, down, span[1] - span[0])
    elif is_dealt:
        for number in range(down):
            place = to + number * layout.run
            for pixel in range(number * depth, (span[1] - span[0]) * depth, down * depth):
                store(place, load(line + pixel, layout.pixel))
                place += depth


@noinline
def sum_phase(to: Pointer, packed: Pointer, terms: Terms, width: int, layout: Layout) -> None:
    """Set one phase of `width` outputs, without gaps."""
    pixels, depth = (width + layout.up - 1) // layout.up, layout.depth
    if layout.down > 1 and _is_deep(layout):
        for pixel in range(pixels):
            _sum_run(to + pixel * depth, packed + pixel * layout.down * depth, terms, depth, layout.lanes, False)
    else:
        _sum_run(to, packed, terms, pixels * depth, layout.lanes, False)


@noinline
def write_phase(
    plane: Plane,
    row: int,
    span: Pair,
    phase: int,
    phases: Pointer,
    ring: Pointer,
    terms: Terms,
    is_filtered: int,
    ahead: Ahead,
    layout: Layout,
) -> None:
    """Sum a phase into the output if its vectors can go there, and otherwise into `phases`."""
    up, depth, lanes = layout.up, layout.depth, layout.lanes
    pixels, step = (span[1] - span[0] - phase + up - 1) // up, 1 if is_filtered else layout.down
    to = plane.origin + (row * plane.strides[1] + (span[0] + phase) * depth)
    first = ahead.plane.origin + (ahead.top * ahead.plane.strides[1] + ahead.left * depth)
    rows = ahead.bottom - ahead.top if phase == 0 else 0
    if _is_deep(layout) and (up > 1 or step > 1):
        for pixel in range(pixels):
            _fetch(first + pixel * layout.down * depth, rows, ahead.plane.strides[1], layout.down * depth, lanes)
            _sum_run(to + pixel * up * depth, ring + pixel * step * depth, terms, depth, lanes, layout.streams != 0)
        return
    for x in range(0, pixels * depth, 2 * lanes.count):
        count = minimum(2 * lanes.count, pixels * depth - x)
        _fetch(first + x * layout.down, rows, ahead.plane.strides[1], count * layout.down, lanes)
        if up == 1:
            _sum_run(to + x, ring + x, terms, count, lanes, layout.streams != 0)
        else:
            _fetch(to + (plane.strides[1] + x * up + phase * count), 1, 0, count, lanes)
            _sum_run(phases + (phase * layout.run + x), ring + x, terms, count, lanes, False)


@inline
def _fetch(first: Pointer, rows: int, stride: int, count: int, lanes: Lanes) -> None:
    for row in range(rows):
        for i in range(0, count, lanes.count):
            prefetch(first + (row * stride + i), lanes)


@inline
def _sum_run(to: Pointer, source: Pointer, terms: Terms, count: int, lanes: Lanes, streams: bool) -> None:
    register, wide = one_register(lanes.dtype), count // lanes.count * lanes.count
    for x in range(0, wide, lanes.count):
        total = _sum(source + x, terms, lanes)
        if streams:
            stream(to + x, total)
        else:
            store(to + x, total)
    for x in range(wide, count, register.count):
        store(to + x, _sum(source + x, terms, register), count - x)


@inline
def _sum(source: Pointer, terms: Terms, lanes: Lanes) -> Vector:
    total = splat(lanes, 0)
    for number in range(terms[1]):
        place, weight = terms[0][number]
        total = fma(weight, load(source + place, lanes), total)
    return total


@noinline
def write(plane: Plane, row: int, span: Pair, phases: Pointer, layout: Layout, line: Pointer) -> None:
    """Weave together what `write_phase` left in `phases`."""
    depth, up, width = layout.depth, layout.up, span[1] - span[0]
    to = plane.origin + (row * plane.strides[1] + span[0] * depth)
    if up == 1 or _is_deep(layout):
        return
    if depth == 1:
        interleave(to, phases, layout.run, up, width)
        return
    # A factor that is known when compiling saves the inner loop.
    if up == 2:
        _weave_pixels(line, phases, 2, width, layout)
    else:
        _weave_pixels(line, phases, up, width, layout)
    copy_run(to, line, width * depth)


@inline
def _weave_pixels(to: Pointer, phases: Pointer, up: int, width: int, layout: Layout) -> None:
    """Each vector overruns its pixel, so they go from left to right."""
    depth = layout.depth
    for pixel in range(0, (width + up - 1) // up * depth, depth):
        for phase in range(0, up, 2):
            store(to, load(phases + (phase * layout.run + pixel), layout.pixel))
            to += depth
            if phase + 1 < up:
                store(to, load(phases + ((phase + 1) * layout.run + pixel), layout.pixel))
                to += depth
