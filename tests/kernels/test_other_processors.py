"""The primitives on processors that lack an instruction, or for which they avoid one."""

import pytest
import torch

from ..processes import python

QUICK = "(test_halves and 16_bytes and torch.float16) or (test_floats and 16_bytes) or (test_matmul and float32)"
QUICK += " or limit"


@pytest.mark.parametrize("chosen", [QUICK, pytest.param("test", marks=pytest.mark.full)], ids=["some", "all"])
def test_the_primitives_pass_on_a_generic_processor(chosen):
    """It has 16-byte registers, no conversions for halves and no fused multiply-add."""
    files = [f"tests/kernels/test_{name}.py" for name in ("arithmetic", "memory", "algorithms", "selection")]
    options = "-q", "-p", "no:cacheprovider", "-k", chosen
    assert " passed" in python("-m", "pytest", *options, *files, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="it needs AVX2")
def test_limits_hold_where_masked_stores_are_slow():
    options = "-q", "-p", "no:cacheprovider", "-k", "limit", "tests/kernels/test_memory.py"
    # Without SSE4a, Intel's processors can run the code too.
    assert " passed" in python("-m", "pytest", *options, NUMBA_CPU_NAME="znver2", NUMBA_CPU_FEATURES="-sse4a")
