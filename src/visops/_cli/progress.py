"""A progress bar on the standard error stream."""

import sys

_BAR_WIDTH, _LINE_WIDTH = 30, 79


def show(share: float, label: str) -> None:
    """On a terminal the next line replaces this one. A log gets every line, so give it few."""
    line = f"[{'#' * round(share * _BAR_WIDTH):-<{_BAR_WIDTH}}] {share:4.0%} {label}"
    print(f"{line:<{_LINE_WIDTH}}\r" if sys.stderr.isatty() else f"{line}\n", end="", file=sys.stderr, flush=True)


def clear() -> None:
    if sys.stderr.isatty():
        print(" " * _LINE_WIDTH, end="\r", file=sys.stderr, flush=True)
