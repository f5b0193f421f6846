"""The manual's MMDetection examples, each in a process of its own."""

import os
import re

from ..processes import ROOT, script

_COUNTING = """
    import collections, runpy
    from visops._runtime.dispatch.implementations import Implementations

    calls, find = collections.Counter(), Implementations.on
    Implementations.on = lambda op, device: (calls.update([op.schema.name]), find(op, device))[1]
    runpy.run_path({example!r}, run_name="__main__")
    print(*[f"{{name}}={{count}}" for name, count in calls.items()])
"""


def assert_runs_on_visops(example, folder, *packages):
    path = os.pathsep.join(map(str, [ROOT / "examples", *packages]))
    source = _COUNTING.format(example=str(ROOT / "examples" / example))
    printed = script(source, cwd=folder, PYTHONPATH=path, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1)
    calls = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", printed.splitlines()[-1])}
    # Two epochs of eight steps, each through four levels. Starting anew in place of resuming would take three.
    assert 16 <= calls["roi_align_backward"] <= 64 and calls["roi_align"] > calls["roi_align_backward"]
    assert calls["nms_detections"] == 16 + 2 * (2 * 8 + 1)
    assert "Best box: [" in printed
