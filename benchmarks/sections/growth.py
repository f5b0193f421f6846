"""Ten times the boxes may take at most twelve times as long."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .. import measure, report
from ..report import milliseconds, number, verdict
from ..workload import Options
from ..workloads import collect

HEADER = ["Operator", "Layout", "1,000 boxes, ms", "10,000 boxes, ms", "Growth (limit 12)"]


def run(options: Options, page: Path | None) -> Iterator[tuple[str, str]]:
    yield "growth", report.table(HEADER, _rows(replace(options, peers=False)), options)


def _rows(options: Options) -> Iterator[list[str]]:
    workloads = collect("GROWTH", options)
    for pair in zip(workloads[::2], workloads[1::2], strict=True):
        trials = [workload.trial(options) for workload in pair]
        for workload, trial in zip(pair, trials, strict=True):
            measure.warm_up_and_check(workload, trial, options)
        for layout in trials[0].ours:
            calls = dict(enumerate(trial.ours[layout] for trial in trials))
            few, many = measure.interleaved(calls, options, measure.Effort(0.15, 0.5)).values()
            growth = verdict(number(many / few), many <= 12 * few)
            yield [pair[0].name, layout, milliseconds(few), milliseconds(many), growth]
