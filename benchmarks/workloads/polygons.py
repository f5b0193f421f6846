"""RepPoints' operators, which no library has on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

import visops

from .. import rotated
from ..workload import NO_LAYOUT, Options, Trial, Workload, forward


def _truths(options: Options, count: int = 64) -> Tensor:
    return rotated.corners(rotated.objects(options.size(count, 3)))


def _matches(options: Options) -> tuple[Tensor, Tensor]:
    truths = rotated.objects(options.size(2000, 20))
    return rotated.pointsets(truths[:, :2], truths[:, 3:4] / 2), rotated.corners(truths)


def _trial(options: Options, function: Callable[..., Any], make: Callable[[Options], Any]) -> Trial:
    inputs = [tensor.to(options.place) for tensor in make(options)]
    return Trial({NO_LAYOUT: forward(function, *inputs)}, [rotated.plain_pytorch(function, *inputs)], inputs)


def _cells(options: Options) -> Tensor:
    return rotated.pointsets(*rotated.centres(options))


WORKLOADS = [
    Workload(f"{function.__name__}, {sizes}", partial(_trial, function=function, make=make), targets)
    for function, sizes, make, targets in (
        (visops.convex_iou, "21,824 x 64", lambda o: (_cells(o), _truths(o)), {"cpu": None, "cuda": 4}),
        (visops.convex_giou, "2000 rows", _matches, {"cpu": None}),
        (visops.min_area_polygons, "2000 rows", lambda o: _matches(o)[:1], {"cpu": None}),
        (visops.points_in_polygons, "21,824 x 64", lambda o: (rotated.centres(o)[0], _truths(o)), {"cpu": None}),
    )
]
