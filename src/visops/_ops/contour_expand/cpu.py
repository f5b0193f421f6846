from ..._engines.regions.cpu import Pixel, grow, new_queue
from ..._runtime.cpu.language import Launch, Task, View, fill, flag, inline, kernel, scratch, subview
from ..._runtime.dispatch.schema import Call
from .op import STEPS, check_seeds


def contour_expand(call: Call) -> Launch:
    launch = _expand(
        1, call.output, call.kernel_mask, call.internal_kernel_label, call.min_kernel_area, call.kernel_num
    )
    if launch.flagged:
        check_seeds("contour_expand", call)
    return launch


@kernel
def _expand(task: Task, labels: View[int], planes: View[int], seeds: View[int], least_area: int, last: int) -> None:
    (height, width), areas, queue = seeds.shape, scratch(task, 0, last + 1), new_queue(task, labels)
    for _ in task:
        fill(areas, last + 1, 0)
        length = 0
        for y in range(height):
            for x in range(width):
                labels[y, x] = 0
                if not 0 <= seeds[y, x] <= last:
                    flag(task)
                elif seeds[y, x] > 0:
                    areas[seeds[y, x]] += 1
                    queue[length], length = Pixel(y, x), length + 1
        kept = 0
        for number in range(length):
            y, x = queue[number]
            if areas[seeds[y, x]] >= least_area:
                labels[y, x], queue[kept], kept = seeds[y, x], Pixel(y, x), kept + 1
        for plane in range(planes.shape[0] - 2, -1, -1):
            kept = grow(labels, queue, kept, STEPS, _is_set, subview(planes, plane))


@inline
def _is_set(plane: View[int], y: int, x: int, label: int) -> bool:
    return plane[y, x] != 0
