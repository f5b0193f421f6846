"""Running Python in a new process."""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

from torch import distributed

ROOT = Path(__file__).parents[1]


def python(*arguments, cwd=ROOT, executable=sys.executable, **environment):
    """What the process printed, after checking that it succeeded."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("VISOPS_BACKEND", "TRITON_INTERPRET", "PYTEST_ADDOPTS", "VISOPS_GUARD_SCRATCH")
    }
    variables = inherited | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(
        [executable, *arguments], cwd=cwd, env=variables, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def script(*parts, **options):
    return python("-c", "\n".join(map(textwrap.dedent, parts)), **options)


def two_ranks(*arguments, **environment):
    """`python` under ``torchrun``, on this machine alone."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    options = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    return python("-m", "torch.distributed.run", *options, *arguments, GLOO_SOCKET_IFNAME="lo", **environment)


@contextlib.contextmanager
def one_rank():
    """A process group of this process alone."""
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        distributed.destroy_process_group()
