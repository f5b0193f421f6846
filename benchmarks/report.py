"""Markdown tables, and their places in a page."""

import platform
import re
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Any

import torch

from .workload import Options

Record = dict[str, Any]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(line, [header, ["---"] * len(header), *rows]))


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def number(value: float | None) -> str:
    """About three significant digits, with no exponent."""
    if value is None:
        return ""
    return (
        f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.{2 if value >= 0.1 else 3}f}"
    )


def with_spread(values: Sequence[float]) -> str:
    """The median, and the range around it."""
    return number(median(values)) + f" ({number(min(values))}-{number(max(values))})" * (len(values) > 1)


def verdict(text: str, met: bool) -> str:
    return text if met else f"{text} (missed)"


def rewrite(page: Path, name: str, text: str) -> None:
    """Replace what lies between ``<!-- table: NAME -->`` and the next ``<!-- /table -->``."""
    opening, closing = f"<!-- table: {name} -->", "<!-- /table -->"
    before, found, rest = page.read_text(encoding="utf-8").partition(opening)
    if not found or closing not in rest:
        raise SystemExit(f"{page} has no place for the table: add the lines {opening} and {closing}")
    page.write_text(f"{before}{opening}\n{text}\n{rest[rest.index(closing) :]}", encoding="utf-8")


def _hardware(options: Options) -> str:
    if options.device == "cuda":
        return "Triton's interpreter" if options.interpreted else torch.cuda.get_device_name()
    return processor()


def processor() -> str:
    description = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", description.read_text()) if description.exists() else []
    return f"{names[0] if names else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def versions(*packages: str) -> str:
    return ", ".join(f"{name} {found.version}" for name in packages for found in metadata.distributions(name=name))


def machine(options: Options) -> str:
    on_cpu, threads = options.device == "cpu", torch.get_num_threads()
    packages = ["torch", "torchvision", *(["numba", "onnxruntime", "openvino"] if on_cpu else ["triton"])]
    count = f", {threads} thread{'s' * (threads > 1)}" if on_cpu else ""
    return f"{_hardware(options)}{count}; {versions(*packages)}.{' Tiny sizes: the times mean nothing.' * options.tiny}"
