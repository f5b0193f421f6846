"""Run the tests of the Triton kernels on a GPU, then the benchmark, and write the table of docs/gpu.md.

Nothing needs installing: run ``python -m benchmarks.gpu_check`` in a checkout, with PyTorch and pytest. With
TRITON_INTERPRET=1 it rehearses on the CPU, at tiny sizes, and leaves the docs alone.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
SUITE = [
    "tests/contract",
    "tests/ops",
    *(f"tests/gpu/test_{name}.py" for name in ("kernels", "repeating", "suppression")),
]
# Compiling takes most of the tests' time, so they run in several processes. Each takes some of the GPU's memory.
MOST_WORKERS = 12
NO_TESTS_SELECTED = 5


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument(
        "name", nargs="?", help="run only the tests and workloads whose name holds this, and only print"
    )
    parser.add_argument("--docs", type=Path, metavar="PAGE", help="write the table into this page in any case")
    parser.add_argument("--minutes", type=float, default=5, help="stop the tests after this long (default: 5)")
    args = parser.parse_args(argv)

    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    paths = [str(ROOT / "src"), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    sys.path[:0] = paths[:1]
    if reason := _obstacle(interpreted):
        sys.exit(f"Cannot check the GPU kernels: {reason}")

    fault = _run_tests(args.name, args.minutes)
    page = args.docs or (None if interpreted or args.name or fault else ROOT / "docs" / "gpu.md")
    options = [
        *filter(None, [args.name]),
        *(["--tiny"] * interpreted),
        *(["--docs", str(page.resolve())] if page else []),
    ]
    if subprocess.run([sys.executable, "-m", "benchmarks", "--device", "cuda", *options], cwd=ROOT).returncode:
        sys.exit("\n".join(filter(None, [fault, "The benchmark failed."])))
    if fault:
        sys.exit(fault)
    print(f"\nThe tests passed{f', and the table is in {page}' if page else ''}.")


def _obstacle(interpreted: bool) -> str | None:
    import torch

    from visops._runtime.dispatch import backends

    if not interpreted and not torch.cuda.is_available():
        return "PyTorch finds no GPU (set TRITON_INTERPRET=1 to rehearse without one)"
    return backends.obstacle("triton", "cpu" if interpreted else "cuda")


def _run_tests(name: str | None, minutes: float) -> str | None:
    """What went wrong, if anything."""
    if not find_spec("pytest"):
        return "The tests did not run, because pytest is not installed."
    count, deadline = min(MOST_WORKERS, os.cpu_count() or 1), time.monotonic() + 60 * minutes
    print(f"Testing in {count} processes, for at most {minutes:g} minutes.", flush=True)
    command = [sys.executable, "-m", "pytest", "--full", *SUITE, "-k", f"triton and {name}" if name else "triton"]
    command += ["-q", "-rfEs", "--tb=short", "-p", "tests.gpu.sharing", "-p", "no:cacheprovider"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with tempfile.TemporaryDirectory() as folder:
        logs, workers = [Path(folder, str(number)) for number in range(count)], []
        try:
            for number, log in enumerate(logs):
                with log.open("w") as file:
                    share = [*command, f"--share={number}/{count}"]
                    workers.append(subprocess.Popen(share, cwd=ROOT, env=environment, stdout=file, stderr=file))
            codes = [worker.wait(max(0, deadline - time.monotonic())) for worker in workers]
        except subprocess.TimeoutExpired:
            return f"The tests did not finish in {minutes:g} minutes. Run again: the compiled kernels are kept."
        finally:
            for worker, log in zip(workers, logs, strict=False):
                worker.kill()
                worker.wait()
                print(log.read_text(), flush=True)
    return None if set(codes) - {NO_TESTS_SELECTED} == {0} else "The tests failed."


if __name__ == "__main__":
    main()
