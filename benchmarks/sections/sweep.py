"""Many shapes against torchvision, in several builds."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

import torch

from .. import child
from ..measure import Effort, interleaved, on_threads, warm_up_and_check
from ..report import Record, number, verdict, with_spread
from ..workload import Options
from ..workloads import collect

HEADER = ["Operator", "Build", "Shape", "Layout", "ms", "torchvision's ms", "Ratio"]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "ATEN_CPU_CAPABILITY": "avx2"}
AVX2 |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def measure(options: Options) -> Iterator[Record]:
    options = replace(options, peers=True)
    yield from points(options, "float32")
    yield from points(replace(options, dtype=torch.bfloat16), "bfloat16")
    with on_threads(1):
        yield from points(options, "one thread")
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        yield from child.run(f"{__name__}:held_to_avx2", options.filters, options, **AVX2)


def held_to_avx2(options: Options) -> list[Record]:
    return list(points(options, "AVX2"))


def points(options: Options, build: str) -> Iterator[Record]:
    workloads = collect("SWEEP", options)
    for workload in workloads[-1:] if options.tiny and not options.filters else workloads:
        trial = workload.trial(options)
        trial = replace(trial, peers=trial.peers[:1])
        (peer,) = warm_up_and_check(workload, trial, options)
        times = interleaved({**trial.ours, peer: peer.call}, options, Effort(0.07, 0.1))
        operator, shape = workload.name.split(": ")
        ours = {layout: times[layout] for layout in trial.ours}
        yield {"operator": operator, "build": build, "shape": shape, "ms": ours, "peer_ms": times[peer]}


def ratio(record: Record, layout: str) -> float:
    return median(record["peer_ms"]) / median(record["ms"][layout])


def rows(record: Record) -> Iterator[list[str]]:
    for layout, times in record["ms"].items():
        figures = (
            with_spread(times),
            with_spread(record["peer_ms"]),
            verdict(number(ratio(record, layout)), ratio(record, layout) >= 1),
        )
        yield [record["operator"], record["build"], record["shape"], layout, *figures]
