"""The ``visops`` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from .._families import FAMILIES
from . import check, demo, examples, info, warmup


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("visops", description="Fast PyTorch vision operators.")
    parser.add_argument("--version", action="version", version=f"visops {__version__}")
    commands = parser.add_subparsers(required=True, title="commands", dest="command")

    command = commands.add_parser("demo", help="run seven operators on a photo and draw the results")
    command.add_argument("image", nargs="?", type=Path, metavar="IMAGE", help="default: a photo from scikit-image")
    command.add_argument("--out", type=Path, default=Path("demo.png"), help="the picture to write (default: demo.png)")
    command.set_defaults(run=lambda args: demo.run(args.image, args.out))

    command = commands.add_parser("info", help="show versions, the processor, the kernel cache and the back ends")
    command.set_defaults(run=lambda args: info.run())

    command = commands.add_parser("check", help="compare every operator on this machine with the reference")
    _add_selection(command)
    command.add_argument("--device", help="such as cpu, cuda:1 or mps (default: a GPU if there is one)")
    command.set_defaults(run=lambda args: check.run(args.families, args.dtype or ["float32"], args.device))

    command = commands.add_parser("warmup", help="compile the CPU kernels into the cache")
    _add_selection(command)
    command.set_defaults(run=lambda args: warmup.run(args.families, args.dtype or ["float32"]))

    args = parser.parse_args(argv)
    try:
        args.run(args)
        print(end="", flush=True)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except BrokenPipeError:
        # The reader has left, as `head` does. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None


def _add_selection(command: argparse.ArgumentParser) -> None:
    command.add_argument("families", nargs="*", metavar="FAMILY", help=f"default: all of {', '.join(FAMILIES)}")
    command.add_argument("--dtype", action="append", choices=examples.DTYPES, help="may be repeated (default: float32)")
