"""The primitives on a processor with 16-byte registers, no conversions for halves and no fused multiply-add."""

import pytest

from ..processes import python

QUICK = "(test_halves and 16_bytes and torch.float16) or (test_floats and 16_bytes) or (test_matmul and float32)"
QUICK += " or limit"


@pytest.mark.parametrize("chosen", [QUICK, pytest.param("test", marks=pytest.mark.full)], ids=["some", "all"])
def test_the_primitives_pass_on_a_generic_processor(chosen):
    files = [f"tests/kernels/test_{name}.py" for name in ("arithmetic", "memory", "algorithms", "selection")]
    options = "-q", "-p", "no:cacheprovider", "-k", chosen
    assert " passed" in python("-m", "pytest", *options, *files, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
