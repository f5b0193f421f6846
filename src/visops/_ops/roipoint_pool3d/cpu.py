from ..._engines.cuboids.cpu import LANES, frame_at, list_inside, planar
from ..._engines.cuboids.shapes import frames_of
from ..._runtime.cpu.language import Lanes, Task, View, at, copy_run, fill, int32, kernel, lanes_of, minimum, scratch
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype, widened


def roipoint_pool3d(call: Call) -> None:
    real, (batch, boxes, _) = geometry_dtype(call.points, call.boxes3d), call.boxes3d.shape
    scene = planar(call.points, real), frames_of(call.boxes3d, real)
    rows = (widened(part, call.pooled.dtype) for part in (call.points, call.point_features))
    _pool(batch * boxes, call.pooled, call.indices, *rows, *scene, lanes_of(real, LANES))


@kernel
def _pool(
    task: Task, pooled: View, indices: View[int], points: View, features: View, planes: View, frames: View, lanes: Lanes
) -> None:
    _, boxes, slots, width = pooled.shape
    inside = scratch(task, int32, slots + 2 * LANES)
    for item in task:
        cloud, box = item // boxes, item % boxes
        frame, to, listed = frame_at(at(frames, cloud, box)), at(pooled, cloud, box), at(indices, cloud, box)
        count = minimum(list_inside(inside, slots, planes, cloud, frame, lanes), slots)
        if count == 0:
            fill(to, slots * width, 0 if frame[0] == frame[0] else frame[0])
            fill(listed, slots, -1)
            continue
        for slot in range(count):
            copy_run(to + slot * width, at(points, cloud, inside[slot]), 3)
            copy_run(to + slot * width + 3, at(features, cloud, inside[slot]), width - 3)
        for first in range(0, slots, count):
            copy_run(listed + first, inside, minimum(count, slots - first))
            if first:
                copy_run(to + first * width, to, minimum(count, slots - first) * width)
