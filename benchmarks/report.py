"""Markdown tables, and their places in a page."""

import platform
import re
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import torch

from .workload import Options


def table(header: Sequence[str], rows: Iterable[Sequence[str]], options: Options, threads: int | None = None) -> str:
    """Prints each row as soon as it is measured."""
    lines = [_machine(options, threads or torch.get_num_threads()), "", _line(header), _line(["---"] * len(header))]
    print("", *lines, sep="\n", flush=True)
    for row in rows:
        lines.append(_line(row))
        print(lines[-1], flush=True)
    return "\n".join(lines)


def number(value: float | None) -> str:
    """About three significant digits, with no exponent."""
    if value is None:
        return ""
    return (
        f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.{2 if value >= 0.1 else 3}f}"
    )


def milliseconds(seconds: float | None) -> str:
    return number(seconds and seconds * 1e3)


def verdict(text: str, met: bool) -> str:
    return text if met else f"{text} (missed)"


def rewrite(page: Path, name: str, text: str) -> None:
    """Replace what lies between ``<!-- table: NAME -->`` and the next ``<!-- /table -->``."""
    opening, closing = f"<!-- table: {name} -->", "<!-- /table -->"
    before, found, rest = page.read_text(encoding="utf-8").partition(opening)
    if not found or closing not in rest:
        raise SystemExit(f"{page} has no place for the table: add the lines {opening} and {closing}")
    page.write_text(f"{before}{opening}\n{text}\n{rest[rest.index(closing) :]}", encoding="utf-8")


def hardware(options: Options) -> str:
    if options.device == "cuda":
        return "Triton's interpreter" if options.interpreted else torch.cuda.get_device_name()
    description = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", description.read_text()) if description.exists() else []
    return f"{names[0] if names else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def _machine(options: Options, threads: int) -> str:
    on_cpu = options.device == "cpu"
    packages = ["torch", "torchvision", *(["numba", "onnxruntime"] if on_cpu else ["triton"])]
    versions = [f"{name} {found.version}" for name in packages for found in metadata.distributions(name=name)]
    count = f", {threads} thread{'s' * (threads > 1)}" if on_cpu else ""
    return f"{hardware(options)}{count}; {', '.join(versions)}.{' Tiny sizes: the times mean nothing.' * options.tiny}"


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
