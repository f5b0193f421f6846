"""The four pixels around each sampling point, and their factors.

Queries go in blocks of one vector's length. A block's geometry is worked out with one query in each lane and left in a
small table, from which each query then reads pixels with one channel in each lane.
"""

from typing import NamedTuple

from ..._runtime.cpu.language import (
    DType,
    Lanes,
    Mask,
    Pointer,
    Task,
    Vector,
    View,
    at,
    cast,
    copy_matrix,
    fill,
    floor,
    inline,
    int32,
    load,
    noinline,
    prefetch,
    scratch,
    store,
    where,
)


class Points(NamedTuple):
    """Where to sample, with one row of ``levels * per_level`` points for each image, query and head."""

    shapes: View[int]
    starts: View[int]
    locations: View
    weights: View
    per_level: int
    numbering: DType[int]  # Wide enough to number the pixels. Before AVX-512, int64 is several times slower.


class Block(NamedTuple):
    """Some queries of one image and head, and the run of their points to take."""

    image: int
    query: int
    head: int
    queries: int
    point: int
    points: int


class Table(NamedTuple):
    """A block's geometry. Each field is a list of vectors, with one query in each lane."""

    locations: Pointer  # x and y of each point
    weights: Pointer  # one for each point
    pixels: Pointer[int]  # four for each point, -1 for a corner outside the level
    factors: Pointer  # four for each point: the corner's bilinear weight times the point's


@inline
def new_table(task: Task, points: Points, across: Lanes, lanes: Lanes) -> Table:
    size = points.weights.shape[3] * across.count
    locations, weights = scratch(task, across.dtype, 2 * size), scratch(task, across.dtype, size)
    # A short block leaves its last lanes as they were.
    fill(locations, 2 * size, 0)
    fill(weights, size, 0)
    # The last query looks one entry ahead, like the others.
    return Table(
        locations, weights, scratch(task, points.numbering, 4 * size + 1), scratch(task, lanes.dtype, 4 * size)
    )


@inline
def prefetch_query(rows: View, points: Points, block: Block, lane: int) -> None:
    """One head's rows lie too far apart for the processor to foresee. Two cache lines hold one of the usual size."""
    image, query, head = block.image, block.query + lane, block.head
    prefetch(at(points.weights, image, query, head, block.point))
    for half in range(2):
        prefetch(at(points.locations, image, query, head, 2 * block.point + half * block.points))
        prefetch(at(rows, image, query, head, half * rows.shape[3] // 2))


@inline
def _copy_in(to: Pointer, source: View, per_point: int, block: Block, across: Lanes) -> None:
    start = at(source, block.image, block.query, block.head, per_point * block.point)
    strides = source.strides[1], source.strides[3]
    copy_matrix(to, (1, across.count), start, strides, block.queries, per_point * block.points)


@inline
def copy_out(to: View, source: Pointer, per_point: int, block: Block, across: Lanes) -> None:
    start = at(to, block.image, block.query, block.head, per_point * block.point)
    strides = to.strides[1], to.strides[3]
    copy_matrix(start, strides, source, (1, across.count), block.queries, per_point * block.points)


@inline
def _axis(locations: Pointer, length: int, across: Lanes) -> tuple[Vector, Vector, Mask]:
    """The pixel before each point, the distance from it, and whether the point is within the level's reach."""
    extent = across.dtype(length)
    coordinate = load(locations, across) * extent - 0.5
    near = (coordinate > -1) & (coordinate < extent)
    coordinate = where(near, coordinate, 0)
    return cast(floor(coordinate), int32), coordinate - floor(coordinate), near


@noinline
def locate(table: Table, points: Points, block: Block, across: Lanes) -> None:
    _copy_in(table.locations, points.locations, 2, block, across)
    _copy_in(table.weights, points.weights, 1, block, across)
    step = across.count
    for point in range(block.points):
        level = (block.point + point) // points.per_level
        height, width = points.shapes[level, 0], points.shapes[level, 1]
        left, dx, near_x = _axis(table.locations + 2 * point * step, width, across)
        top, dy, near_y = _axis(table.locations + (2 * point + 1) * step, height, across)
        weight = load(table.weights + point * step, across)
        near, row = near_x & near_y, points.numbering(width)
        first = cast(top, points.numbering) * row + left + points.numbering(points.starts[level])
        upper, lower = near & (top >= 0), near & (top < points.numbering(height - 1))
        has_left, has_right = left >= 0, left < points.numbering(width - 1)
        pixels, factors = table.pixels + 4 * point * step, table.factors + 4 * point * step
        store(pixels, where(upper & has_left, first, -1))
        store(pixels + step, where(upper & has_right, first + 1, -1))
        store(pixels + 2 * step, where(lower & has_left, first + row, -1))
        store(pixels + 3 * step, where(lower & has_right, first + row + 1, -1))
        above, below = (1 - dy) * weight, dy * weight
        store(factors, above * (1 - dx))
        store(factors + step, above * dx)
        store(factors + 2 * step, below * (1 - dx))
        store(factors + 3 * step, below * dx)


@inline
def differentiate_points(table: Table, dots: Pointer, points: Points, block: Block, across: Lanes) -> None:
    """Replace the table's locations and weights with their gradients."""
    step = across.count
    for point in range(block.points):
        level = (block.point + point) // points.per_level
        height, width = points.shapes[level, 0], points.shapes[level, 1]
        xs, ys = table.locations + 2 * point * step, table.locations + (2 * point + 1) * step
        (_, dx, near_x), (_, dy, near_y) = _axis(xs, width, across), _axis(ys, height, across)
        corners = dots + 4 * point * step
        top_left, top_right = load(corners, across), load(corners + step, across)
        bottom_left, bottom_right = load(corners + 2 * step, across), load(corners + 3 * step, across)
        top, bottom = top_left * (1 - dx) + top_right * dx, bottom_left * (1 - dx) + bottom_right * dx
        x_slope = (top_right - top_left) * (1 - dy) + (bottom_right - bottom_left) * dy
        weight = where(near_x & near_y, load(table.weights + point * step, across), 0)
        store(xs, x_slope * weight * across.dtype(width))
        store(ys, (bottom - top) * weight * across.dtype(height))
        store(table.weights + point * step, top * (1 - dy) + bottom * dy)
