import triton
import triton.language as tl

from ..._engines.cuboids.shapes import frames_of
from ..._engines.neighbours.gpu import EXACT
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import geometry_dtype

_LANES = 256 * gpu.TILE_GROWTH


def points_in_boxes_part(call: Call) -> None:
    _launch(_find_first, call)


def points_in_boxes_all(call: Call) -> None:
    _launch(_mark, call)


def _launch(kernel: object, call: Call) -> None:
    frames = gpu.step(frames_of, call.boxes, geometry_dtype(call.points, call.boxes))
    runs = gpu.blocks(call.output[0].numel(), _LANES)
    arguments = call.output, gpu.strided(call.points), frames, call.points.shape[1], frames.shape[1], runs, _LANES
    gpu.launch(kernel, (len(frames) * runs,), frames.device, *arguments, **EXACT)


@gpu.kernel
def _find_first(
    output: tl.tensor,
    points: tl.tuple,
    frames: tl.tensor,
    count: tl.int64,
    boxes: tl.int64,
    runs: tl.int64,
    LANES: tl.constexpr,
) -> None:
    cloud, row = tl.program_id(0) // runs, tl.program_id(0) % runs * LANES + tl.arange(0, LANES)
    point, found = _points_at(points, cloud, row, row < count), tl.full((LANES,), -1, tl.int32)
    for box in range(boxes.to(tl.int32)):
        frame: tl.tuple = ()
        for field in tl.static_range(8):
            frame += (tl.load(frames + (cloud * boxes + box) * 8 + field),)
        found = tl.where((found < 0) & _holds(point, frame), box, found)
    tl.store(output + cloud * count + row, found, row < count)


@gpu.kernel
def _mark(
    output: tl.tensor,
    points: tl.tuple,
    frames: tl.tensor,
    count: tl.int64,
    boxes: tl.int64,
    runs: tl.int64,
    LANES: tl.constexpr,
) -> None:
    cloud, pair = tl.program_id(0) // runs, tl.program_id(0) % runs * LANES + tl.arange(0, LANES)
    exists = pair < count * boxes
    frame = gpu.load_fields(frames, cloud * boxes + pair % boxes, exists, 8)
    is_inside = _holds(_points_at(points, cloud, pair // boxes, exists), frame)
    tl.store(output + cloud * count * boxes + pair, is_inside.to(tl.int32), exists)


@triton.jit
def _points_at(points: tl.tuple, cloud: tl.tensor, row: tl.tensor, exists: tl.tensor) -> tl.tuple:
    pointer, by_cloud, by_row, by_axis = gpu.unpack(points)
    pointer += cloud * by_cloud + row * by_row
    return gpu.load(pointer, exists), gpu.load(pointer + by_axis, exists), gpu.load(pointer + 2 * by_axis, exists)


@triton.jit
def _holds(point: tl.tuple, frame: tl.tuple) -> tl.tensor:
    x, y, cos, sin = point[0] - frame[0], point[1] - frame[1], frame[6], frame[7]
    is_level = tl.abs(point[2] - frame[2]) <= frame[5]
    return (tl.abs(x * cos + y * sin) < frame[3]) & (tl.abs(y * cos - x * sin) < frame[4]) & is_level
