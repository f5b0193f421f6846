"""``visops demo``: seven operators on a photo, in one picture."""

from importlib.util import find_spec
from pathlib import Path

from ..._runtime.dispatch import backends


def run(image: Path | None, out: Path) -> None:
    if missing := [module for module in ("matplotlib", "PIL", "skimage") if find_spec(module) is None]:
        raise SystemExit(
            f'visops demo: {missing[0]} is missing; install visops with its extra, as in pip install ".[demo]"'
        )
    from . import photo, picture, scenes

    try:
        backend = backends.select("cpu")
        picture.check_destination(out, image)
        pixels = photo.read(image)
    except (ValueError, RuntimeError, OSError) as error:
        raise SystemExit(f"visops demo: {error}") from None

    print("A first call compiles its kernel, or loads it from the cache.")
    print(f"{'operator':<26}{'back end':<11}{'first call':>12}{'later calls':>14}")

    def report(name: str, first: float, later: float) -> None:
        print(f"{name:<26}{backend:<11}{first:>10.2f} s{later * 1e3:>11.2f} ms", flush=True)

    results = scenes.run_all(pixels, report)
    before, after = results.pull.overlaps()
    print(f"The gradient moved the box from IoU {before:.2f} to {after:.2f} with its target.")
    try:
        picture.draw(results).savefig(out)
    except OSError as error:
        raise SystemExit(f"visops demo: cannot write {out}: {error.strerror}") from None
    print(f"Wrote {out}")
