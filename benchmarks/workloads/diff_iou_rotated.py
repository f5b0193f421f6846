import importlib.util
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import visops

from .. import rotated
from ..workload import NO_LAYOUT, Options, Peer, Trial, Workload, both_passes, on_the_reference


@cache
def _unrepaired() -> Any:
    """mmcv's own Python. Its vertex sort is ours, and is left out of its time."""
    from mmcv import ops

    spec = importlib.util.spec_from_file_location("mmcv.ops.unrepaired", f"{ops.__path__[0]}/diff_iou_rotated.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _trial(options: Options) -> Trial:
    truths = rotated.objects(options.size(2000, 20))
    boxes, sorted_once = [each[None].to(options.place) for each in (rotated.near(truths, 0.2), truths)], []

    def sort(*arguments: Any) -> Any:
        from mmcv import _ext

        if not sorted_once:
            sorted_once.append(_ext.diff_iou_rotated_sort_vertices_forward(*arguments))
        return sorted_once[0].clone()

    def theirs(*boxes: Any) -> Any:
        _unrepaired().ext_module = SimpleNamespace(diff_iou_rotated_sort_vertices_forward=sort)
        return _unrepaired().diff_iou_rotated_2d(*boxes)

    ours = both_passes(visops.diff_iou_rotated_2d, *boxes)
    # In float32 its areas cancel away from the origin.
    peer = Peer("mmcv's Python", both_passes(theirs, *boxes), "mmcv", same_result=False)
    return Trial({NO_LAYOUT: ours}, [peer], boxes, expected=partial(on_the_reference, ours))


WORKLOADS = [Workload("diff_iou_rotated_2d, 2000 pairs, both passes", _trial, {"cpu": 20, "cuda": 4})]
