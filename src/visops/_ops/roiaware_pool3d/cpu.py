"""Most cells are empty, so a box's output is cleared, and its few points are then merged into their cells."""

import math
from typing import NamedTuple

from ..._engines.cuboids.cpu import LANES, along_sides, frame_at, list_inside, planar
from ..._engines.cuboids.shapes import frames_of
from ..._engines.segments.cpu import claim, divide_row, merge_row
from ..._runtime.cpu.language import (
    Lanes,
    Pointer,
    Scalar,
    Task,
    View,
    as_view,
    at,
    copy_run,
    fill,
    inline,
    int32,
    kernel,
    lanes_for,
    lanes_of,
    load,
    minimum,
    noinline,
    scratch,
    store,
    where,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, summing_into, widened


class _Scene(NamedTuple):
    planes: View
    frames: View
    bottoms: View
    sides: tuple[int, int, int]
    most: int
    lanes: Lanes


class _Members(NamedTuple):
    """A box's kept points, each with its cell and its rank there, and each cell's number of them."""

    points: Pointer[int]
    cells: Pointer[int]
    ranks: Pointer[int]
    sizes: Pointer[int]


def roiaware_pool3d(call: Call) -> None:
    features = widened(call.pts_feature)
    with summing_into(call.output) as output:
        _pool(len(output), output.flatten(1, 3), features, _scene_of(call), call.average, lanes_for(features.dtype))


def roiaware_pool3d_backward(call: Call) -> None:
    features, lanes = widened(call.pts_feature), lanes_for(call.output.dtype, 2)
    grads, pooled = (tensor.contiguous().flatten(1, 3) for tensor in (call.grad_output, call.pooled))
    with summing_into(call.output) as sums:
        blocks = -(-features.shape[1] // lanes.count)
        _unpool(blocks, sums.zero_(), grads, pooled, features, _scene_of(call), call.average, lanes)


def _scene_of(call: Call) -> _Scene:
    real = geometry_dtype(call.pts, call.rois)
    return _Scene(
        as_view(planar(call.pts[None], real)),
        as_view(frames_of(call.rois, real)),
        as_view(call.rois[:, 2].to(real)),
        tuple(call.out_size),
        call.max_pts_per_voxel - 1,
        lanes_of(real, LANES),
    )


@kernel
def _pool(task: Task, output: View, features: View, scene: _Scene, average: bool, lanes: Lanes) -> None:
    (_, cells, channels), members = output.shape, _new_members(task, scene)
    for box in task:
        fill(at(output, box), cells * channels, scene.frames[box, 0] * 0)
        count = _list_members(members, scene, box)
        for i in range(count):
            to = at(output, box, members.cells[i])
            row = at(features, members.points[i])
            size = members.sizes[members.cells[i]]
            if members.ranks[i] == 0:
                copy_run(to, row, channels)
            else:
                merge_row(to, row, channels, average, lanes)
            if members.ranks[i] == size - 1:
                _finish(to, channels, size, average, lanes)
        _forget(members, count)


@inline
def _finish(cell: Pointer, channels: int, size: int, average: bool, lanes: Lanes) -> None:
    if average:
        divide_row(cell, channels, size, lanes)
    else:
        for c in range(0, channels, lanes.count):
            values = load(cell + c, lanes, channels - c)
            store(cell + c, where(values == -math.inf, 0, values), channels - c)


@kernel
def _unpool(
    task: Task, sums: View, grads: View, pooled: View, features: View, scene: _Scene, average: bool, lanes: Lanes
) -> None:
    """An item owns some channels, and takes the boxes in order."""
    (boxes, cells, channels), members = grads.shape, _new_members(task, scene)
    unclaimed = scratch(task, lanes.dtype, cells * minimum(channels, lanes.count))
    for item in task:
        first = item * lanes.count
        some = minimum(lanes.count, channels - first)
        for box in range(boxes):
            count = _list_members(members, scene, box)
            for i in range(count):
                point, cell = members.points[i], members.cells[i]
                share = load(at(grads, box, cell, first), lanes, some)
                if average:
                    share = share / lanes.dtype(members.sizes[cell])
                else:
                    if members.ranks[i] == 0:
                        store(unclaimed + cell * some, share, some)
                    share = claim(
                        unclaimed + cell * some, at(features, point, first), at(pooled, box, cell, first), some, lanes
                    )
                store(at(sums, point, first), load(at(sums, point, first), lanes, some) + share, some)
            _forget(members, count)


@inline
def _new_members(task: Task, scene: _Scene) -> _Members:
    room, (x, y, z) = scene.planes.shape[2] + LANES, scene.sides
    points, cells, ranks = scratch(task, int32, room), scratch(task, int32, room), scratch(task, int32, room)
    return _Members(points, cells, ranks, zeros(task, int32, x * y * z))


@noinline
def _list_members(members: _Members, scene: _Scene, box: int) -> int:
    frame, planes, (nx, ny, nz), kept = frame_at(at(scene.frames, box)), scene.planes, scene.sides, 0
    for i in range(list_inside(members.points, planes.shape[2], planes, 0, frame, scene.lanes)):
        point = members.points[i]
        u, v = along_sides((planes[0, 0, point], planes[0, 1, point]), frame)
        x, y = _step(u + frame[3], frame[3], nx), _step(v + frame[4], frame[4], ny)
        cell = (x * ny + y) * nz + _step(planes[0, 2, point] - scene.bottoms[box], frame[5], nz)
        if members.sizes[cell] < scene.most:
            members.points[kept], members.cells[kept], members.ranks[kept] = point, cell, members.sizes[cell]
            members.sizes[cell] += 1
            kept += 1
    return kept


@inline
def _step(offset: Scalar, half: Scalar, side: int) -> int:
    steps = offset / (2 * half / type(half)(side))
    return int(minimum(steps, type(half)(side - 1))) if steps > 0 else 0


@inline
def _forget(members: _Members, count: int) -> None:
    for i in range(count):
        members.sizes[members.cells[i]] = 0
