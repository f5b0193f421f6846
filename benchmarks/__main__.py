"""Time visops beside its peers. A full run on the CPU rewrites the tables of docs/benchmarks.md."""

import argparse
import contextlib
import importlib
import os
from pathlib import Path

import torch

import visops

from . import report
from .workload import Options
from .workloads import collect

SECTIONS = ["operators", "growth", "startup", "sweep", "models"]
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("filters", nargs="*", help="run only workloads whose name holds one of these, and only print")
    parser.add_argument("--section", action="append", choices=SECTIONS, help="run only this part; may be repeated")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda runs the operators section")
    parser.add_argument("--threads", type=int, help="use this many threads, and only print")
    parser.add_argument("--no-peers", action="store_true", help="time visops alone, unchecked, and only print")
    parser.add_argument("--tiny", action="store_true", help="try the benchmark itself on tiny sizes, and only print")
    parser.add_argument("--docs", type=Path, metavar="PAGE", help="write the tables into this page in any case")
    args = parser.parse_args(argv)

    on_gpu = args.device == "cuda"
    interpreted = on_gpu and os.environ.get("TRITON_INTERPRET") == "1"
    options = Options(tuple(args.filters), args.device, interpreted, args.tiny, not args.no_peers, args.threads)
    sections = args.section or (["operators"] if on_gpu or args.filters or args.no_peers else SECTIONS)
    if on_gpu and not interpreted and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if on_gpu and sections != ["operators"]:
        parser.error("only the operators section runs on a GPU")
    if args.threads is not None and args.threads < 1:
        parser.error(f"--threads must be at least 1, got {args.threads}")
    if sections == ["operators"] and not collect("WORKLOADS", options):
        parser.error(f"no workload's name holds {' or '.join(args.filters)}")
    page = args.docs or (PAGE if options == Options() else None)

    torch.set_num_threads(args.threads or torch.get_num_threads())
    with visops.backend("triton") if on_gpu else contextlib.nullcontext():
        for section in sections:
            for name, text in importlib.import_module(f"{__package__}.sections.{section}").run(options, page):
                if page:
                    report.rewrite(page, name, text)


if __name__ == "__main__":
    main()
