"""Run the quick tests on another PyTorch, Python or platform, from Linux on x86-64.

    python -m scripts.run_on 2.5 --python 3.10
    python -m scripts.run_on 2.8 --keep envs -- -m pytest -k nms
    python -m scripts.run_on 2.8 --platform windows -- -m visops check

It needs micromamba, which supplies the Python, and Debian's `wine wine64` or `qemu-user-static` for another platform.
There, and with --lean, it runs only the tests in tests/portable.txt.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# What the portable tests need.
LEAN = ["numba", "pytest", "pytest-xdist", "hypothesis"]
# pip would read PyTorch's requirements as this machine's, and look for CUDA's libraries.
TORCH_NEEDS = ["colorama", "filelock", "fsspec", "jinja2", "networkx", "setuptools", "sympy", "typing-extensions"]
_QUIETLY = "--quiet", "--quiet", "--no-compile"


def run(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True)


class Linux:
    subdir = "linux-64"
    runtime: tuple[str, ...] = ("pip",)
    workers: tuple[str, ...] = ("-n", "auto")

    def __init__(self, folder: Path, python: str) -> None:
        self.folder, self.python = folder, python

    def create(self, release: str, lean: bool) -> None:
        if lean:
            self._make_python(f"pytorch={release}.*=cpu_generic*", "torchvision")
            self._pip(*LEAN)
        else:
            self._make_python()
            # Triton's interpreter needs that NumPy up to 3.6, and the newest transformers needs PyTorch 2.6.
            self._pip(*_pins(release), "numpy<2.4", *["transformers<5"] * (release == "2.5"), f"{ROOT}[test]")

    def install_visops(self) -> None:
        self._pip("--no-deps", "--force-reinstall", ROOT)

    def start(self, arguments: list[str], variables: dict[str, str]) -> int:
        return subprocess.call([self.folder / "bin/python", *arguments], cwd=ROOT, env=variables)

    def _make_python(self, *packages: str) -> None:
        options = "--yes", "--quiet", "--no-pyc", "--channel", "conda-forge", "--platform", self.subdir
        run(
            "micromamba", "create", *options, "--prefix", self.folder, f"python={self.python}", *self.runtime, *packages
        )

    def _pip(self, *arguments: object) -> None:
        run(self.folder / "bin/python", "-m", "pip", "install", *_QUIETLY, *arguments)


class Emulated(Linux):
    """This machine's pip unpacks the other platform's wheels."""

    wheel_tags: tuple[str, ...]
    packages: str
    workers = ()

    def create(self, release: str, lean: bool) -> None:
        self._make_python()
        self._pip(*LEAN, *TORCH_NEEDS)
        self._pip("--no-deps", *_pins(release))

    def _pip(self, *arguments: object) -> None:
        target = "--upgrade", "--target", self.folder / self.packages.format(self.python)
        wheels = "--only-binary=:all:", "--python-version", self.python, *(f"--platform={t}" for t in self.wheel_tags)
        run(sys.executable, "-m", "pip", "install", *_QUIETLY, *target, *wheels, *arguments)


class Windows(Emulated):
    subdir, runtime, wheel_tags, packages = "win-64", ("vc14_runtime",), ("win_amd64",), "Lib/site-packages"

    def start(self, arguments: list[str], variables: dict[str, str]) -> int:
        variables = variables | {
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEPATH": f"Z:{self.folder};Z:{self.folder}/Library/bin",
            "WINEDEBUG": "-all",
            # Wine's own C++ runtime corrupts the heap when an exception passes through Python.
            "WINEDLLOVERRIDES": "ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;winedbg.exe=d",
            "KMP_AFFINITY": "disabled",
        }
        # Under Wine, Python starts only if all its streams are pipes.
        command = 'echo | wine "$@" 2>&1 | cat; exit ${PIPESTATUS[1]}'
        return subprocess.call(
            ["bash", "-c", command, "", self.folder / "python.exe", *arguments], cwd=ROOT, env=variables
        )


class Arm(Emulated):
    subdir, runtime = "linux-aarch64", ("libstdcxx", "sysroot_linux-aarch64=2.28")
    wheel_tags, packages = ("manylinux_2_28_aarch64", "manylinux2014_aarch64"), "lib/python{}/site-packages"

    def start(self, arguments: list[str], variables: dict[str, str]) -> int:
        libraries = "-L", self.folder / "aarch64-conda-linux-gnu/sysroot", "-E", f"LD_LIBRARY_PATH={self.folder}/lib"
        emulator = "qemu-aarch64-static", "-cpu", "neoverse-n1", *libraries
        return subprocess.call(
            [*emulator, self.folder / f"bin/python{self.python}", *arguments], cwd=ROOT, env=variables
        )


PLATFORMS = {"linux": Linux, "windows": Windows, "arm": Arm}


def _pins(release: str) -> list[str]:
    return [f"torch=={release}.*", f"torchvision==0.{int(release.split('.')[1]) + 15}.*"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("torch", choices=[f"2.{minor}" for minor in range(5, 30)], metavar="TORCH", help="such as 2.5")
    parser.add_argument("--python", default="3.11", help="default: 3.11")
    parser.add_argument("--platform", choices=PLATFORMS, default="linux")
    parser.add_argument("--lean", action="store_true", help="conda-forge's small CPU build, without the test extra")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the environment here, for the next run")
    parser.add_argument("arguments", nargs="*", help="for that Python, after `--` (default: the tests)")
    args = parser.parse_intermixed_args()

    with tempfile.TemporaryDirectory() as temporary:
        name = f"{args.platform}-torch{args.torch}-python{args.python}" + "-lean" * args.lean
        folder = (args.keep or Path(temporary)).resolve() / name
        platform, complete = PLATFORMS[args.platform](folder, args.python), folder / "complete"
        if not complete.exists():
            platform.create(args.torch, args.lean)
            complete.touch()
        platform.install_visops()
        variables = {"VISOPS_CACHE_DIR": str(folder / "kernels"), **os.environ}
        has_everything = args.platform == "linux" and not args.lean
        tests = ["-m", "pytest", *platform.workers, *([] if has_everything else ["@tests/portable.txt"])]
        raise SystemExit(platform.start(args.arguments or tests, variables))


if __name__ == "__main__":
    main()
