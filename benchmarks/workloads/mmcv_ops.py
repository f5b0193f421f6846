"""A call through ``mmcv.ops`` may cost 15% more than our function."""

import importlib
from collections.abc import Callable
from functools import partial

from torch import Tensor

import visops

from ..pooling import TRAINING
from ..workload import NCHW, Call, Options, Peer, Trial, Workload, both_passes, forward


def _trial(options: Options, name: str, direction: Callable[..., Call]) -> Trial:
    features, rois = TRAINING.make(options)

    def through(package: str, maps: Tensor) -> Tensor:
        return getattr(importlib.import_module(package), name)(maps, rois, 7)

    ours = Peer("our function", direction(partial(through, visops.__name__), features))
    return Trial({NCHW: direction(partial(through, "mmcv.ops"), features)}, [ours], [features, rois])


WORKLOADS = [
    Workload(f"mmcv.ops.{name}, {passes}", partial(_trial, name=name, direction=direction), {"cpu": 0.87}, needs="mmcv")
    for name in ("roi_align", "roi_pool")
    for passes, direction in (("forward", forward), ("both passes", both_passes))
]
