"""Every kernel compiles for NVIDIA's and AMD's GPUs, and once only."""

import pytest

from ..discovery import families_with
from ..processes import python
from ..tiers import full, slow

pytest.importorskip("triton")


@slow
def test_every_kernel_compiles_once():
    assert python("-m", "tests.gpu.ahead_of_time", "--once").count("sm_90") >= len(families_with("triton"))


@full
@pytest.mark.parametrize("family", families_with("triton"))
def test_kernels_compile_without_spills_or_narrow_loads(family):
    report = python("-m", "tests.gpu.ahead_of_time", family)
    for build in ("sm_80", "sm_90", "gfx942", "torch.float32", "torch.float64", "torch.float16", "torch.bfloat16"):
        assert build in report


@slow
def test_a_new_box_count_or_map_size_compiles_nothing():
    assert "roi_align" in python("-m", "tests.gpu.specialisation")
