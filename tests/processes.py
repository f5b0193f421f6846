"""Running Python in a new process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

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
