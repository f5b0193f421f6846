"""How well each workload's kernels would keep 64 threads busy. Any machine can tell, by timing the items one by one."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from visops._runtime.cpu import task
from visops._runtime.cpu.arguments import Table
from visops._runtime.cpu.launch import Launch

from ..measure import on_threads, rounded
from ..report import Record, number
from ..workload import Call, Options
from ..workloads import collect

HEADER = ["Workload", "Layout", "Items of each launch", "Largest parts' share, %"]
THREADS = 64
PASSES = 3


def measure(options: Options) -> Iterator[Record]:
    for workload in collect("WORKLOADS", options):
        for layout, call in workload.trial(replace(options, peers=False)).ours.items():
            call()
            if launches := _launches(call):
                yield {"workload": workload.name, "layout": layout, "launches": launches}


def share(record: Record) -> float:
    """The part of the kernels' time on one thread that would be left with a thread for each item."""
    return sum(each["largest_ms"] for each in record["launches"]) / sum(each["ms"] for each in record["launches"])


def rows(record: Record) -> Iterator[list[str]]:
    items = ", ".join(f"{each['kernel']} {each['items']}" for each in record["launches"])
    yield [record["workload"], record["layout"], items, number(100 * share(record))]


def _launches(call: Call) -> list[Record]:
    launches: list[Record] = []

    def run(launch: Launch, context: Table) -> bool:
        items, timed = context[task.ITEMS], partial(_milliseconds, launch, context)
        # Each pass takes all items, so that none finds its data left in the cache by itself.
        whole = min(timed(0, items) for _ in range(PASSES))
        passes = [[timed(item, item + 1) for item in range(items)] for _ in range(PASSES)]
        largest = min(max(map(min, zip(*passes, strict=True)), default=0), whole)
        launches.append({"kernel": launch._code.name.strip("_"), "items": items, "ms": whole, "largest_ms": largest})
        return False

    with on_threads(1), patch("torch.get_num_threads", return_value=THREADS), patch.object(Launch, "_run", run):
        call()
    return launches


def _milliseconds(launch: Launch, context: Table, first: int, stop: int) -> float:
    """The time of a range of items on a new thread, with all that a thread does before its first."""
    context[task.ITEMS], context[task.THREADS], context[context[task.COUNTERS]] = stop, 1, first
    start = time.perf_counter()
    launch._code.run_alone(None, None, context)
    return rounded(1e3 * (time.perf_counter() - start))
