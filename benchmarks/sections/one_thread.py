"""The headline workloads on one thread. The targets are for two."""

from collections.abc import Iterator
from dataclasses import replace

from ..measure import on_threads
from ..report import Record
from ..workload import Options
from ..workloads import headlines
from . import operators

HEADER, rows = operators.HEADER, operators.rows


def measure(options: Options) -> Iterator[Record]:
    with on_threads(1):
        for record in operators.measure(replace(options, filters=tuple(each.name for each in headlines(options)))):
            yield record | {"target": None, "best_target": None}
