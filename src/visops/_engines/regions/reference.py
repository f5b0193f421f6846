from collections import deque
from collections.abc import Callable, Iterable, Sequence

Pixel = tuple[int, int]


def grow(
    labels: list[list[int]], seeds: Iterable[Pixel], steps: Sequence[Pixel], admits: Callable[[int, int, int], bool]
) -> list[Pixel]:
    """Spread labels to the unlabelled neighbours for which ``admits(y, x, label)``. Returns the pixels that did not."""
    queue, idle = deque(seeds), []
    while queue:
        y, x = queue.popleft()
        waiting = len(queue)
        for i, j in ((y + down, x + across) for down, across in steps):
            if 0 <= i < len(labels) and 0 <= j < len(labels[i]) and not labels[i][j] and admits(i, j, labels[y][x]):
                labels[i][j] = labels[y][x]
                queue.append((i, j))
        if len(queue) == waiting:
            idle.append((y, x))
    return idle
