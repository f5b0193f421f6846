"""A part of the contract suite, compiled for narrower processors than this one."""

import pytest
import torch

from ..discovery import collect, families_with
from ..processes import script
from ..tiers import full

TEST = "tests/contract/test_values.py::test_agrees_with_the_reference_in_float64"
RUN = """
    import sys, pytest
    from visops._runtime.cpu import target

    assert target.REGISTER_BYTES == {width}, target.REGISTER_BYTES
    sys.exit(pytest.main(["-q", "--full", "-p", "no:cacheprovider", *{tests}]))
"""


@full
@pytest.mark.parametrize("family", families_with("numba"))
@pytest.mark.parametrize(
    ("processor", "width", "dtype"),
    # The generic one has no instruction for half precision, nor a fused multiply-add.
    [("haswell", 32, torch.float32), ("generic", 16, torch.float16)],
    ids=["avx2", "generic"],
)
def test_kernels_agree_with_the_reference(processor, width, dtype, family):
    if processor == "haswell" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("this processor's own vectors are no wider")
    tests = [f"{TEST}[numba-{case.name}-{dtype}-nchw]" for case in collect("CASES") if case.family == family]
    output = script(RUN.format(width=width, tests=tests), NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES="")
    assert f"{len(tests)} passed" in output
