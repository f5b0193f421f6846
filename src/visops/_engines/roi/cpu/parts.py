"""The parts into which the threads divide a pooling: runs of boxes, and groups of channels."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from ...._runtime.cpu.language import (
    CACHE_LINE,
    Lanes,
    as_tensor,
    inline,
    lanes_for,
    lanes_of,
    maximum,
    minimum,
)
from .boxes import Scene

# Less work than this, counted in outputs, does not repay waking another thread.
_THREAD_WORK = 1 << 14
# Listing a box's taps takes about as long as this many outputs.
_BOX_WORK = 256
# A short run keeps its taps in the cache.
_RUN_BOXES = 128


class Division(NamedTuple):
    """An item of a forward pass is a run of the sorted boxes and a group of channels."""

    runs: int
    groups: int
    group_channels: int
    lanes: Lanes


class Part(NamedTuple):
    begin: int
    end: int
    group: int
    channel: int  # The last group reaches back into the one before.
    channels: int


@functools.lru_cache(maxsize=256)
def channel_lanes(channels: int, dtype: torch.dtype, registers: int | None = None) -> Lanes:
    """The widest vector that a map's channels fill: a cache line or some `registers`, one register, or one lane."""
    register = lanes_for(dtype)
    registers = registers or min(CACHE_LINE // max(dtype.itemsize, 4) // register.count, 2)
    options = lanes_for(dtype, registers), register, lanes_of(dtype, 1)
    return next(lanes for lanes in options if lanes.count <= channels)


def useful_threads(scene: Scene, pooled: Tensor) -> int:
    # Large boxes may read all of a map, which the shapes do not tell.
    work = pooled.numel() + _BOX_WORK * pooled.shape[0] + as_tensor(scene.levels[0].map).numel() // 64
    return min(torch.get_num_threads(), 1 + work // _THREAD_WORK)


def divide(
    scene: Scene, pooled: Tensor, registers: int | None = None, padded: bool = False
) -> tuple[Division, int, int]:
    """The division of outputs like `pooled`, its items, and the threads to run them on.

    If `padded`, a few channels share a register with lanes to spare. That suits a loop with no vectors along the rows.
    """
    (boxes, channels, _, _), threads = pooled.shape, useful_threads(scene, pooled)
    lanes = channel_lanes(channels, pooled.dtype, registers)
    if padded and lanes.count == 1 < channels:
        lanes = lanes_for(pooled.dtype)
    interleaved = channels >= lanes.count and all(as_tensor(level.map).stride(1) == 1 for level in scene.levels)
    planes = scene.level_count * scene.levels[0].map.shape[0]
    group_channels = channels if interleaved else min(lanes.count, channels)
    groups = -(-channels // group_channels)
    if interleaved or lanes.count == 1:
        runs = max(16 * threads, boxes // _RUN_BOXES)
    else:
        # Runs on one plane transpose some of the same rows, so channels are divided first.
        runs = max(-(-2 * threads // groups), min(planes, threads))
    runs = min(runs, boxes)
    return Division(runs, groups, group_channels, lanes), runs * groups, threads


@inline
def depth_of(division: Division) -> int:
    """A group's channels, with any spare lanes."""
    return maximum(division.group_channels, division.lanes.count)


@inline
def part_of(division: Division, item: int, scene: Scene) -> Part:
    runs, groups, size, _ = division
    run, group, boxes, channels = item // groups, item % groups, scene.rois.shape[0], scene.levels[0].map.shape[1]
    return Part(run * boxes // runs, (run + 1) * boxes // runs, group, minimum(group * size, channels - size), size)
