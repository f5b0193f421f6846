"""Growth up to a million points. Ten times as many may take at most twelve times as long."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from ..measure import Effort, interleaved, warm_up_and_check
from ..report import Record, number, verdict, with_spread
from ..scans import SIZES
from ..workload import NO_LAYOUT, Options
from ..workloads import collect
from .growth import LIMIT

HEADER = ["Operator", *(f"{size:,} points, ms" for size in SIZES), f"Growth (limit {LIMIT})"]


def measure(options: Options) -> Iterator[Record]:
    options = replace(options, peers=False)
    for name, workloads in itertools.groupby(collect("CLOUDS", options), lambda workload: workload.name):
        calls = {}
        for size, workload in zip(SIZES, workloads, strict=True):
            trial = workload.trial(options)
            warm_up_and_check(workload, trial, options)
            calls[size] = trial.ours[NO_LAYOUT]
        yield {"workload": name, "ms": list(interleaved(calls, options, Effort(0.3, 1)).values())}


def rows(record: Record) -> Iterator[list[str]]:
    steps = [median(many) / median(few) for few, many in itertools.pairwise(record["ms"])]
    yield [
        record["workload"],
        *map(with_spread, record["ms"]),
        verdict(", ".join(map(number, steps)), max(steps) <= LIMIT),
    ]
