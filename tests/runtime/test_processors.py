"""A part of the contract suite, compiled for narrower processors than this one."""

import pytest
import torch

from ..contract.cases import collect
from ..processes import script

TEST = "tests/contract/test_values.py::test_agrees_with_the_reference_in_full_precision"
RUN = """
    import sys, pytest
    from visops._runtime.cpu import target

    assert target.REGISTER_BYTES == {width}, target.REGISTER_BYTES
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *{tests}]))
"""


def _first_of_each(*families):
    names = [case.name for case in collect("CASES")]
    return [next(name for name in names if name.startswith(family)) for family in families]


@pytest.mark.parametrize(
    ("processor", "width", "dtype", "families"),
    [
        ("haswell", 32, torch.float32, ["roi_pool", "prroi_pool", "masked_conv2d", "sigmoid", "nms", "ms_deform"]),
        # It has no instruction for half precision, nor a fused multiply-add.
        ("generic", 16, torch.float16, ["roi_align", "tin_shift-blend", "deform_conv2d"]),
    ],
    ids=["avx2", "generic"],
)
def test_kernels_agree_with_the_reference(processor, width, dtype, families):
    if processor == "haswell" and not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("this processor cannot run AVX2")
    tests = [f"{TEST}[numba-{dtype}-nchw-{name}]" for name in _first_of_each(*families)]
    output = script(RUN.format(width=width, tests=tests), NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES="")
    assert f"{len(tests)} passed" in output
