"""Every kernel compiles for NVIDIA's and AMD's GPUs, and once only."""

import pytest

from ..processes import python
from . import FAMILIES

pytest.importorskip("triton")


# Starting a process takes as long as compiling a small family.
@pytest.mark.parametrize("families", [FAMILIES[0::2], FAMILIES[1::2]], ids="-".join)
def test_kernels_compile_without_spills_or_narrow_loads(families):
    report = python("-m", "tests.gpu.ahead_of_time", *families)
    for build in ("sm_80", "sm_90", "gfx942", "torch.float32", "torch.float64", "torch.float16", "torch.bfloat16"):
        assert build in report


def test_a_new_box_count_or_map_size_compiles_nothing():
    assert "roi_align" in python("-m", "tests.gpu.specialisation")
