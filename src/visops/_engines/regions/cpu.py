from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._runtime.cpu.language import Opaque, Pair, Pointer, Task, View, inline, scratch


class Pixel(NamedTuple):
    y: int
    x: int


@inline
def new_queue(task: Task, labels: View[int]) -> Pointer[Pixel]:
    """A pixel joins only when it is labelled, so the queue never outgrows the map."""
    return scratch(task, Pixel(0, 0), labels.shape[0] * labels.shape[1])


@inline
def grow(
    labels: View[int],
    queue: Pointer[Pixel],
    length: int,
    steps: Sequence[Pair],
    admits: Callable[..., bool],
    scene: Opaque,
) -> int:
    """Spread labels from the queue to the unlabelled neighbours for which ``admits(scene, y, x, label)``.

    Returns:
        The count of the pixels that labelled none, which now begin the queue.
    """
    (height, width), taken, idle = labels.shape, 0, 0
    while taken < length:
        (y, x), waiting = queue[taken], length
        label = labels[y, x]
        for down, across in steps:
            i, j = y + down, x + across
            if 0 <= i < height and 0 <= j < width and labels[i, j] == 0 and admits(scene, i, j, label):
                labels[i, j], queue[length] = label, Pixel(i, j)
                length += 1
        queue[idle] = Pixel(y, x)
        taken, idle = taken + 1, idle + (length == waiting)
    return idle
