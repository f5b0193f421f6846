from typing import NamedTuple

from ..._engines.regions.cpu import Pixel, grow, new_queue
from ..._runtime.cpu.language import Launch, Pointer, Task, View, fill, flag, float64, inline, kernel, scratch
from ..._runtime.dispatch.schema import Call
from .op import STEPS, check_seeds


class _Scene(NamedTuple):
    mask: View[int]
    embedding: View
    means: Pointer
    threshold: float


def pixel_group(call: Call) -> Launch:
    maps = call.output, call.mask, call.embedding, call.kernel_label, call.kernel_contour
    launch = _group(1, *maps, call.kernel_region_num, call.distance_threshold)
    if launch.flagged:
        check_seeds("pixel_group", call)
    return launch


@kernel
def _group(
    task: Task,
    labels: View[int],
    mask: View[int],
    embedding: View,
    seeds: View[int],
    contour: View[int],
    count: int,
    threshold: float,
) -> None:
    (height, width, depth), queue = embedding.shape, new_queue(task, labels)
    areas, means = scratch(task, float64, count), scratch(task, float64, count * depth)
    for _ in task:
        fill(areas, count, 0)
        fill(means, count * depth, 0)
        length = 0
        for y in range(height):
            for x in range(width):
                labels[y, x] = label = seeds[y, x]
                if not 0 <= label < count:
                    flag(task)
                elif label > 0:
                    areas[label] += 1
                    for i in range(depth):
                        means[label * depth + i] += embedding[y, x, i]
                    if contour[y, x]:
                        queue[length], length = Pixel(y, x), length + 1
        for i in range(count * depth):
            means[i] /= areas[i // depth]
        grow(labels, queue, length, STEPS, _is_near, _Scene(mask, embedding, means, threshold))


@inline
def _is_near(scene: _Scene, y: int, x: int, label: int) -> bool:
    if not scene.mask[y, x]:
        return False
    depth, squares = scene.embedding.shape[2], float64(0)
    for i in range(depth):
        gap = scene.embedding[y, x, i] - scene.means[label * depth + i]
        squares += gap * gap
    return squares < scene.threshold * scene.threshold
