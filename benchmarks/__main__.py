"""Time visops beside its peers. A full run on the CPU rewrites docs/benchmarks.json, and the tables made from it."""

import argparse
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import torch

import visops

from . import report, results
from .report import Record
from .sections import NAMES, section
from .workload import Options
from .workloads import collect

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("filters", nargs="*", help="run only workloads whose name holds one of these, and only print")
    parser.add_argument("--section", action="append", choices=NAMES, help="run only this part; may be repeated")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda runs the operators section")
    parser.add_argument("--threads", type=int, help="use this many threads, and only print")
    parser.add_argument("--no-peers", action="store_true", help="time visops alone, unchecked, and only print")
    parser.add_argument("--tiny", action="store_true", help="try the benchmark itself on tiny sizes, and only print")
    parser.add_argument("--docs", type=Path, metavar="PAGE", help="write the tables into this page in any case")
    parser.add_argument("--show", action="store_true", help="print the saved results in full, and measure nothing")
    args = parser.parse_args(argv)

    on_gpu = args.device == "cuda"
    interpreted = on_gpu and os.environ.get("TRITON_INTERPRET") == "1"
    options = Options(tuple(args.filters), args.device, interpreted, args.tiny, not args.no_peers, args.threads)
    sections = args.section or (["operators"] if on_gpu or args.filters or args.no_peers else NAMES)
    if on_gpu and not interpreted and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if on_gpu and sections != ["operators"]:
        parser.error("only the operators section runs on a GPU")
    if args.threads is not None and args.threads < 1:
        parser.error(f"--threads must be at least 1, got {args.threads}")
    if sections == ["operators"] and not collect("WORKLOADS", options):
        parser.error(f"no workload's name holds {' or '.join(args.filters)}")
    page = args.docs or (PAGE if options == Options() else None)
    if args.show:
        saved = results.load((args.docs or PAGE).with_suffix(".json"))
        for name in sections:
            _printed(name, saved[name]["machine"], saved[name]["records"])
        return

    torch.set_num_threads(args.threads or torch.get_num_threads())
    machine = report.machine(options)
    with visops.backend("triton") if on_gpu else contextlib.nullcontext():
        for name in sections:
            records = _printed(name, machine, section(name).measure(options))
            if page and on_gpu:
                rows = [row for record in records for row in section(name).rows(record)]
                report.rewrite(page, "gpu", f"{machine}\n\n{report.table(section(name).HEADER, rows)}")
            elif page:
                publish(page, {name: {"machine": machine, "records": records}})


def _printed(name: str, machine: str, records: Iterable[Record]) -> list[Record]:
    """Print each record as soon as it is measured."""
    print(f"\n{name}: {machine}\n\n{report.table(section(name).HEADER, [])}", flush=True)
    kept = []
    for record in records:
        kept.append(record)
        print(*map(report.line, section(name).rows(record)), sep="\n", flush=True)
    return kept


def publish(page: Path, measured: results.Results) -> None:
    """Put sections into the data file beside the page, and make the page's tables, the README's and the chart anew."""
    from . import chart, summary

    data = page.with_suffix(".json")
    saved = results.load(data) | measured
    results.save(data, saved)
    for name, text in summary.tables(saved).items():
        report.rewrite(page, name, text)
    chart.draw(page.with_name("speedups.png"), saved)
    if page == PAGE:
        report.rewrite(page.parents[1] / "README.md", "headline", summary.headline(saved))


if __name__ == "__main__":
    main()
