from ..._engines.cuboids.cpu import LANES, frame_at, holds, planar, points_at
from ..._engines.cuboids.shapes import frames_of
from ..._runtime.cpu.language import (
    Lanes,
    Task,
    View,
    at,
    cast,
    int32,
    kernel,
    lanes_of,
    load_each,
    minimum,
    retyped,
    splat,
    store,
    where,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, widened

_RUN, _THREAD_PAIRS = 512, 1 << 17


def points_in_boxes_part(call: Call) -> None:
    real, (items, threads) = geometry_dtype(call.points, call.boxes), _shares(call)
    frames = frames_of(call.boxes, real)
    _find_first(items, call.output, planar(call.points, real), frames, lanes_of(real, LANES), threads=threads)


def points_in_boxes_all(call: Call) -> None:
    real, (items, threads) = geometry_dtype(call.points, call.boxes), _shares(call)
    frames = planar(frames_of(call.boxes, real), real)
    _mark(items, call.output, widened(call.points, real), frames, (lanes_of(real, LANES),) * 8, threads=threads)


def _shares(call: Call) -> tuple[int, int]:
    batch, count, _ = call.points.shape
    return batch * -(-count // _RUN), 1 + batch * count * max(call.boxes.shape[1], LANES) // _THREAD_PAIRS


@kernel
def _find_first(task: Task, output: View[int], planes: View, frames: View, lanes: Lanes) -> None:
    """A point in each lane."""
    count = output.shape[1]
    runs = (count + _RUN - 1) // _RUN
    for item in task:
        cloud, start = item // runs, item % runs * _RUN
        for first in range(start, minimum(start + _RUN, count), LANES):
            points, found = points_at(planes, cloud, first, lanes), splat(retyped(lanes, int32), -1)
            for box in range(frames.shape[1] - 1, -1, -1):
                found = where(holds(points, frame_at(at(frames, cloud, box))), int32(box), found)
            store(at(output, cloud, first), found, count - first)


@kernel
def _mark(task: Task, output: View[int], points: View, frames: View, fields: tuple[Lanes, ...]) -> None:
    """A box in each lane."""
    _, count, boxes = output.shape
    runs = (count + _RUN - 1) // _RUN
    for item in task:
        cloud, start = item // runs, item % runs * _RUN
        for row in range(start, minimum(start + _RUN, count)):
            point = points[cloud, row, 0], points[cloud, row, 1], points[cloud, row, 2]
            for first in range(0, boxes, LANES):
                is_inside = holds(point, load_each(at(frames, cloud, 0, first), frames.shape[2], fields))
                store(at(output, cloud, row, first), cast(is_inside, int32), boxes - first)
