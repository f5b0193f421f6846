import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_NAME = "voxelization"


class Grid(NamedTuple):
    """Along x, y and z. The floats are float32's values."""

    low: tuple[float, ...]
    pitch: tuple[float, ...]
    sides: tuple[int, ...]


def grid_of(voxel_size: Sequence[float], coors_range: Sequence[float]) -> Grid:
    return _grid_of(tuple(voxel_size), tuple(coors_range))


@functools.lru_cache(64)
def _grid_of(voxel_size: tuple[float, ...], coors_range: tuple[float, ...]) -> Grid:
    if (len(voxel_size), len(coors_range)) != (3, 6):
        raise ValueError(f"{_NAME}: voxel_size must have 3 numbers and the range 6, got {voxel_size} and {coors_range}")
    with np.errstate(all="ignore"):
        pitch, (low, high) = np.array(voxel_size, np.float32), np.array(coors_range, np.float32).reshape(2, 3)
        steps = ((high - low) / pitch).tolist()
    if not all(size > 0 and 0.5 <= count < 2**30 for size, count in zip(pitch, steps, strict=True)):
        raise ValueError(
            f"{_NAME}: the range must hold from 1 to 2^30 voxels of a positive size on each axis, got {coors_range}"
            f" and {voxel_size}"
        )
    sides = tuple(math.floor(count + 0.5) for count in steps)
    if math.prod(sides) >= 2**62:
        raise ValueError(f"{_NAME}: the grid must have fewer than 2^62 cells, got {sides}")
    return Grid(tuple(low.tolist()), tuple(pitch.tolist()), sides)
