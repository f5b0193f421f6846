"""Measurements that need a process of their own. Nothing heavy is imported before the clock starts."""

import importlib
import json
import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .workload import Options


def run(job: str, filters: Sequence[str], options: "Options", **environment: str) -> Any:
    """The result, in a new process, of `first_call` or of the function of the options that ``module:name`` gives."""
    settings = json.dumps({"filters": filters, "tiny": options.tiny, "threads": options.threads})
    command = [sys.executable, "-m", __name__, job, settings]
    root = Path(__file__).parents[1]
    return json.loads(subprocess.check_output(command, cwd=root, env=os.environ | environment).splitlines()[-1])


def first_call(**settings: Any) -> tuple[float, float]:
    """The seconds to import torch, and those to import visops and call it once."""
    torch_time, visops_time = (_seconds(importlib.import_module, name) for name in ("torch", "visops"))
    from .workloads import collect

    options = _options(settings)
    workload = next(found for found in collect("WORKLOADS", options) if found.name in options.filters)
    return torch_time, visops_time + _seconds(next(iter(workload.trial(options).ours.values())))


def _options(settings: dict[str, Any]) -> "Options":
    import torch

    from .workload import Options

    torch.set_num_threads(settings["threads"] or torch.get_num_threads())
    return Options(**settings | {"filters": tuple(settings["filters"])})


def _seconds(function: Any, *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


if __name__ == "__main__":
    job, settings = sys.argv[1], json.loads(sys.argv[2])
    print(json.dumps(first_call(**settings) if job == "first_call" else pkgutil.resolve_name(job)(_options(settings))))
