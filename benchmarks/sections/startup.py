"""A new process's first call, with an empty and with a filled kernel cache."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import child, report
from ..report import number, verdict
from ..workload import Options
from ..workloads import collect

HEADER = ["Workload", "import torch, s", "Empty cache, s", "Ratio (limit 5)", "Filled cache, s", "Ratio (limit 1)"]


def run(options: Options, page: Path | None) -> Iterator[tuple[str, str]]:
    yield "startup", report.table(HEADER, _rows(options), options)


def _rows(options: Options) -> Iterator[list[str]]:
    workloads = [workload for workload in collect("WORKLOADS", options) if workload.headline or options.filters]
    for workload in workloads[: 1 if options.tiny else None]:
        with tempfile.TemporaryDirectory() as cache:
            runs = [child.run("first_call", [workload.name], options, VISOPS_CACHE_DIR=cache) for _ in range(2)]
        baseline = min(torch_time for torch_time, _ in runs)
        row = [workload.name, number(baseline)]
        for (_, seconds), limit in zip(runs, (5, 1), strict=True):
            row += number(seconds), verdict(number(seconds / baseline), seconds <= limit * baseline)
        yield row
