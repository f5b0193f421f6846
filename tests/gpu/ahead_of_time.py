"""Compile, with no GPU, the kernels that real layers launch, and fail if one spills or moves its data narrowly.

    python -m tests.gpu.ahead_of_time [--target sm_86 ...] [--all-dtypes] [FAMILY ...]

It needs a process of its own, because Triton cannot compile once it has been imported as an interpreter.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
from typing import NamedTuple
from unittest import mock

import torch
import triton
from torch.utils._pytree import tree_leaves

from benchmarks import stand_in
from visops._runtime import memory
from visops._runtime.gpu import launching

from ..contract.cases import DTYPES
from ..discovery import collect, declared, families_with, forget_plans
from .real_layers import Sizes, real_layers

# The shared memory of the smallest GPU that runs each target's code.
TARGETS = {"sm_75": 64 << 10, "sm_86": 99 << 10, "sm_90": 227 << 10, "sm_120": 99 << 10, "gfx942": 64 << 10}
# Kernels whose accesses cannot be wide, and those that have registers for only four half-precision values.
SCATTERED, FOUR_AT_A_TIME = collect("SCATTERED_KERNELS"), collect("FOUR_VALUE_KERNELS")


class Setting(NamedTuple):
    dtype: torch.dtype
    channels_last: bool
    strict: bool  # Deterministic algorithms, and no TF32.

    def __str__(self):
        return f"{self.dtype} {'channels-last' if self.channels_last else 'NCHW'}{' strict' * self.strict}"


EVERY_SETTING = [Setting(*choice) for choice in itertools.product(DTYPES, (False, True), (False, True))]
USUAL_SETTINGS = [Setting(torch.float32, False, False), Setting(torch.float16, True, False)]


class Launch(NamedTuple):
    kernel: triton.JITFunction
    args: tuple
    options: dict

    @property
    def name(self):
        """The kernel, and the modules of any Triton functions among its arguments."""
        modules = {leaf.module for leaf in tree_leaves(self.args) if isinstance(leaf, triton.JITFunction)}
        names = [f"{self.kernel.module}.{self.kernel.__name__}", *sorted(modules - {self.kernel.module})]
        return " with ".join(names).replace("visops.", "")

    def compile(self):
        return self.kernel.warmup(*self.args, grid=(1,), **self.options)

    def specialisation(self):
        """What Triton looks up in its cache of compiled kernels."""
        *_, bind = self.kernel.device_caches[triton.runtime.driver.active.get_current_device()]
        return str(bind(*self.args, **self.options)[1:])


def launches_of(case, setting, target):
    """What a case's call and its backward pass would launch on a GPU."""

    def in_layout(grad):
        return grad.contiguous(memory_format=torch.channels_last) if setting.channels_last and grad.dim() == 4 else grad

    def note(kernel, grid, device, args, options):
        launches.append(Launch(kernel, args, options))
        return lambda *args: None

    launches = []
    forget_plans()
    torch.use_deterministic_algorithms(setting.strict)
    torch.set_float32_matmul_precision("highest" if setting.strict else "high")
    with (
        stand_in.in_place_of_the_cpu(target),
        mock.patch.object(launching, "_start", note),
        mock.patch.object(memory, "allocate", lambda spec, device: spec.empty(device).zero_()),
    ):
        case.run(case.inputs(setting.dtype, channels_last=setting.channels_last), restride=in_layout)
    return launches


def registers_and_stack(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name])
    return map(int, re.search(rb"REG:(\d+) STACK:(\d+)", usage).groups())


def is_wide(name, ptx, capability):
    """Whether loads and atomics move 16 bytes. Loads that feed atomics have as many values as those, one or four."""
    atomics = re.findall(r"\b(?:atom|red)\.global\S*", ptx)
    if name in SCATTERED or (atomics and (capability < 90 or ".f64" in atomics[0])):
        return True
    vector = "[24]" if atomics or name in FOUR_AT_A_TIME else r"4|8|2\.[bf]64"
    return bool(re.search(rf"ld\.global\S*\.v({vector})|cp\.async\.cg", ptx)) and all(".v4." in a for a in atomics)


def check(launch, case, setting, target, most_registers):
    """Compile one build, print what it uses, and return its faults."""
    compiled = launch.compile()
    facts = {"shared memory": compiled.metadata.shared}
    faults = ["needs too much shared memory"] * (compiled.metadata.shared > TARGETS[target])
    if target.startswith("sm_"):
        facts["registers"], stack = registers_and_stack(compiled)
        # The sine of a huge angle keeps an array there, which is no spill.
        arrays = [-(-int(size) // 8) * 8 for size in re.findall(r"__local_depot\d+\[(\d+)\]", compiled.asm["ptx"])]
        facts["spilled"] = max(stack - sum(arrays), 0)
        faults += ["spills registers"] * bool(facts["spilled"])
        if setting.dtype != torch.float64 and facts["registers"] > most_registers.get(launch.kernel.__name__, 255):
            faults.append(f"needs {facts['registers']} registers")
        must_be_wide = setting.channels_last and not setting.strict and case.loads_widely
        if must_be_wide and not is_wide(launch.kernel.__name__, compiled.asm["ptx"], int(target[3:])):
            faults.append("has narrow loads or atomics")
    build = f"{case.name}: {launch.name} {target} {setting}"
    print(build, facts, flush=True)
    return [f"{build}: {fault}" for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", action="append", choices=TARGETS, help="the default is sm_86; may be repeated")
    parser.add_argument("--all-dtypes", action="store_true", help="in both layouts, with and without determinism")
    parser.add_argument("--kernel", default="", help="only kernels with this in their name")
    parser.add_argument("families", nargs="*", default=families_with("triton"), metavar="FAMILY")
    arguments = parser.parse_args()
    faults, seen, settings = [], set(), EVERY_SETTING if arguments.all_dtypes else USUAL_SETTINGS
    for family, target in itertools.product(arguments.families, arguments.target or ["sm_86"]):
        most_registers = declared("MOST_REGISTERS").get(family, {})
        for case, setting in itertools.product(real_layers(Sizes())[family], settings):
            launches = launches_of(case, setting, target)
            faults += [f"{case.name}: launches no kernel"] * (not launches)
            for launch in [launch for launch in launches if arguments.kernel in launch.name]:
                if (key := (launch.name, target, launch.specialisation())) in seen:
                    print(f"{case.name}: {launch.name} {target} {setting} is an earlier build")
                else:
                    seen.add(key)
                    faults += check(launch, case, setting, target, most_registers)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
