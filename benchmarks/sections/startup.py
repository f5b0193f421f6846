"""A new process's first call, with an empty and with a filled kernel cache."""

import tempfile
from collections.abc import Iterator

from .. import child
from ..measure import rounded
from ..report import Record, number, verdict
from ..workload import Options
from ..workloads import headlines

# In times the import of PyTorch.
LIMITS = {"empty": 5, "filled": 1}
HEADER = ["Workload", "import torch, s", "Empty cache, s", "Ratio (limit 5)", "Filled cache, s", "Ratio (limit 1)"]


def measure(options: Options) -> Iterator[Record]:
    for workload in headlines(options)[: 1 if options.tiny else None]:
        with tempfile.TemporaryDirectory() as cache:
            runs = [child.run("first_call", [workload.name], options, VISOPS_CACHE_DIR=cache) for _ in LIMITS]
        imports, calls = zip(*runs, strict=True)
        seconds = {f"{cache}_s": rounded(call) for cache, call in zip(LIMITS, calls, strict=True)}
        yield {"workload": workload.name, "import_torch_s": rounded(min(imports))} | seconds


def ratio(record: Record, cache: str) -> float:
    return record[f"{cache}_s"] / record["import_torch_s"]


def rows(record: Record) -> Iterator[list[str]]:
    row = [record["workload"], number(record["import_torch_s"])]
    for cache, limit in LIMITS.items():
        row += number(record[f"{cache}_s"]), verdict(number(ratio(record, cache)), ratio(record, cache) <= limit)
    yield row
