"""Many shapes against torchvision. No point at which we take over 0.1 ms may be slower."""

import platform
import statistics
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import torch

from .. import child, measure, report
from ..report import number
from ..workload import Options
from ..workloads import collect

HEADER = ["Operator", "Build", "Points", "Median ratio", "Lowest ratio above 0.1 ms", "At", "Slower points"]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "ATEN_CPU_CAPABILITY": "avx2"}
AVX2 |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


class Point(NamedTuple):
    operator: str
    shape: str
    seconds: float
    ratio: float


def run(options: Options, page: Path | None) -> Iterator[tuple[str, str]]:
    rows = (row for build, found in _builds(replace(options, peers=True)) for row in _summary(build, found, options))
    yield "sweep", report.table(HEADER, rows, options)


def points(options: Options) -> list[Point]:
    workloads, found = collect("SWEEP", options), []
    for workload in workloads[-1:] if options.tiny and not options.filters else workloads:
        trial = workload.trial(options)
        trial = replace(trial, peers=trial.peers[:1])
        (peer,) = measure.warm_up_and_check(workload, trial, options)
        times = measure.interleaved({**trial.ours, "peer": peer.call}, options, measure.Effort(0.005, 0.04))
        operator, shape = workload.name.split(": ")
        for layout in trial.ours:
            where = f"{shape}, {layout}" if layout else shape
            found.append(Point(operator, where, times[layout], times["peer"] / times[layout]))
    return found


def _builds(options: Options) -> Iterator[tuple[str, list[Point]]]:
    yield "float32", points(options)
    yield "bfloat16", points(replace(options, dtype=torch.bfloat16))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield "one thread", points(options)
    torch.set_num_threads(threads)
    if platform.machine() == "x86_64":
        yield "AVX2", [Point(*point) for point in child.run(f"{__name__}:points", options.filters, options, **AVX2)]


def _summary(build: str, found: list[Point], options: Options) -> Iterator[list[str]]:
    for operator, group in groupby(found, key=lambda point: point.operator):
        every = list(group)
        counted = sorted((point for point in every if point.seconds > 1e-4), key=lambda point: point.ratio)
        lowest = [number(counted[0].ratio), counted[0].shape] if counted else ["", ""]
        slower = [point for point in counted if point.ratio < 1]
        median = statistics.median(point.ratio for point in every)
        yield [operator, build, str(len(every)), number(median), *lowest, str(len(slower))]
        for point in every if options.filters else slower:
            print(f"    {point.shape}: {report.milliseconds(point.seconds)} ms, ratio {number(point.ratio)}")
