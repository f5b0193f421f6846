"""Compile, with no GPU, the kernels that calls would launch, from the launchers' real arguments.

    python -m tests.gpu.ahead_of_time [--full | --once] [FAMILY ...]

It needs a process of its own, because Triton cannot compile once it has been imported as an interpreter.
"""

import argparse
import contextlib
import itertools
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import torch
import triton
from torch.utils._pytree import tree_leaves
from triton.backends.compiler import GPUTarget

import visops
from visops._runtime import gpu, memory
from visops._runtime.dispatch import backends

from ..contract.cases import DTYPES
from ..discovery import collect, declared, families_with
from .real_layers import Sizes, real_layers

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
    "sm_90": GPUTarget("cuda", 90, 32),
}
# Of the smallest GPU that runs each target's code.
SHARED_MEMORY = {"sm_80": 99 << 10, "gfx942": 64 << 10, "sm_90": 227 << 10}

# Kernels whose accesses cannot be wide.
SCATTERED = collect("SCATTERED_KERNELS")


class Launch(NamedTuple):
    kernel: triton.JITFunction
    args: tuple
    options: dict

    @property
    def name(self):
        """The kernel, and the modules of any Triton functions among its arguments."""
        leaves = tree_leaves((self.args, self.options))
        modules = {leaf.module for leaf in leaves if isinstance(leaf, triton.JITFunction)} - {self.kernel.module}
        return " with ".join([f"{self.kernel.module}.{self.kernel.__name__}", *sorted(modules)]).replace("visops.", "")

    def compile(self, target):
        driver = SimpleNamespace(
            get_current_device=lambda: target,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: TARGETS[target],
        )
        triton.runtime.driver.set_active(driver)
        return self.kernel.warmup(*self.args, grid=(1,), **self.options)

    def specialisation(self):
        """What Triton looks up in its cache of compiled kernels."""
        keys = []
        with mock.patch.object(triton.knobs.runtime, "jit_cache_hook", lambda key, **_: keys.append(key) or True):
            self.kernel.device_caches.clear()
            self.compile("sm_90")
        return keys[0]


@contextlib.contextmanager
def recording():
    """Calls on CPU tensors take the Triton back end, whose launches go into this list instead of running."""
    launches = []

    def record(kernel, grid, device, *args, **options):
        launches.append(Launch(kernel, args, options))

    with (
        mock.patch.object(gpu, "launch", record),
        mock.patch.object(backends, "obstacle", lambda name, device_type: None),
        mock.patch.object(memory, "allocate", lambda spec, device: spec.empty(device).zero_()),
        visops.backend("triton"),
    ):
        yield launches


def launches_of(case, dtype, channels_last, strict):
    """`strict` means deterministic algorithms and no TF32."""

    def in_layout(grad):
        return grad.contiguous(memory_format=torch.channels_last) if channels_last and grad.dim() == 4 else grad

    torch.use_deterministic_algorithms(strict)
    torch.set_float32_matmul_precision("highest" if strict else "high")
    with recording() as launches:
        case.run(case.inputs(dtype, channels_last=channels_last), restride=in_layout)
    return launches


def variants(cases):
    """``{kernel: {(dtype, channels_last): launches}}``, with the first case's launches first."""
    found = {}
    for case, dtype, channels_last, strict in itertools.product(cases, DTYPES, (False, True), (False, True)):
        for launch in launches_of(case, dtype, channels_last, strict):
            found.setdefault(launch.name, {}).setdefault((dtype, channels_last), []).append(launch)
    return found


def every_build(launches):
    for (dtype, channels_last), alike in launches.items():
        for launch in {launch.specialisation(): launch for launch in alike}.values():
            yield from ((launch, dtype, channels_last, target) for target in TARGETS)


def covering_builds(launches):
    """Each dtype, target and layout at least once."""
    for dtype, channels_last, target in (
        (torch.float32, True, "sm_90"),
        (torch.bfloat16, False, "sm_90"),
        (torch.float16, True, "gfx942"),
        (torch.float64, False, "sm_80"),
    ):
        yield launches[dtype, channels_last][0], dtype, channels_last, target


def registers_and_stack(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name])
    return map(int, re.search(rb"REG:(\d+) STACK:(\d+)", usage).groups())


def moves_16_bytes_at_once(ptx):
    loads = re.search(r"ld\.global\S*\.v(4|2\.[bf]64)|cp\.async\.cg", ptx)
    return bool(loads) and all(".v4." in atomic for atomic in re.findall(r"\b(?:atom|red)\.global\S*", ptx))


def check(launch, dtype, channels_last, target, is_real_layer):
    """Compile one build, print what it uses, and return its faults."""
    compiled = launch.compile(target)
    facts = {"shared memory": compiled.metadata.shared}
    faults = ["needs too much shared memory"] if compiled.metadata.shared > SHARED_MEMORY[target] else []
    if target == "sm_90":
        facts["registers"], facts["spilled"] = registers_and_stack(compiled)
        facts["wide"] = moves_16_bytes_at_once(compiled.asm["ptx"])
        if is_real_layer and facts["spilled"]:
            faults.append("spills registers")
        if is_real_layer and channels_last and not facts["wide"] and launch.kernel.__name__ not in SCATTERED:
            faults.append("has narrow loads or atomics")
    build = f"{launch.name} {target} {dtype} {'channels-last' if channels_last else 'NCHW'}"
    print(build, facts, flush=True)
    return [f"{build}: {fault}" for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true", help="every specialisation on every target, which is slow")
    parser.add_argument("--once", action="store_true", help="only the float32 build for sm_90")
    parser.add_argument("--kernel", default="", help="only kernels with this in their name")
    parser.add_argument("families", nargs="*", default=families_with("triton"), metavar="FAMILY")
    arguments = parser.parse_args()
    faults = []
    for family in arguments.families:
        layers = real_layers(Sizes()).get(family, [])
        cases = declared("CASES")[family]
        real, found = variants(layers), variants(layers + cases)
        if not found:
            faults.append(f"{family}: launches no kernel")
        for name in [name for name in found if arguments.kernel in name]:
            builds = (every_build if arguments.full else covering_builds)(found[name])
            for launch, dtype, channels_last, target in itertools.islice(builds, 1 if arguments.once else None):
                is_real_layer = name in real and launch is found[name][dtype, channels_last][0]
                faults += check(launch, dtype, channels_last, target, is_real_layer)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
