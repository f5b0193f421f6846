"""Ten times the boxes may take at most twelve times as long."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from ..measure import Effort, interleaved, warm_up_and_check
from ..report import Record, number, verdict, with_spread
from ..workload import Options
from ..workloads import collect

LIMIT = 12
HEADER = ["Operator", "Layout", "1,000 boxes, ms", "10,000 boxes, ms", f"Growth (limit {LIMIT})"]


def measure(options: Options) -> Iterator[Record]:
    options = replace(options, peers=False)
    workloads = collect("GROWTH", options)
    for pair in zip(workloads[::2], workloads[1::2], strict=True):
        trials = [workload.trial(options) for workload in pair]
        for workload, trial in zip(pair, trials, strict=True):
            warm_up_and_check(workload, trial, options)
        for layout in trials[0].ours:
            calls = {"few_ms": trials[0].ours[layout], "many_ms": trials[1].ours[layout]}
            yield {"workload": pair[0].name, "layout": layout} | interleaved(calls, options, Effort(0.3, 1))


def growth(record: Record) -> float:
    return median(record["many_ms"]) / median(record["few_ms"])


def rows(record: Record) -> Iterator[list[str]]:
    times = with_spread(record["few_ms"]), with_spread(record["many_ms"])
    yield [record["workload"], record["layout"], *times, verdict(number(growth(record)), growth(record) <= LIMIT)]
