"""The ``visops`` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from .._families import FAMILIES
from . import demo, info, warmup


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("visops", description="Fast PyTorch vision operators.")
    parser.add_argument("--version", action="version", version=f"visops {__version__}")
    commands = parser.add_subparsers(required=True, title="commands", dest="command")

    command = commands.add_parser("demo", help="run five operators on a photo and draw the results")
    command.add_argument("image", nargs="?", type=Path, metavar="IMAGE", help="default: a photo from scikit-image")
    command.add_argument("--out", type=Path, default=Path("demo.png"), help="the picture to write (default: demo.png)")
    command.set_defaults(run=lambda args: demo.run(args.image, args.out))

    command = commands.add_parser("info", help="show versions, the processor, the kernel cache and the back ends")
    command.set_defaults(run=lambda args: info.run())

    command = commands.add_parser("warmup", help="compile the CPU kernels into the cache")
    command.add_argument("families", nargs="*", metavar="FAMILY", help=f"default: all of {', '.join(FAMILIES)}")
    command.add_argument("--dtype", action="append", choices=warmup.DTYPES, help="may be repeated (default: float32)")
    command.set_defaults(run=lambda args: warmup.run(args.families or [*FAMILIES], args.dtype or ["float32"]))

    args = parser.parse_args(argv)
    try:
        args.run(args)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
