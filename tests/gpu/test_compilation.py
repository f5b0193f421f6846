"""Every kernel compiles for NVIDIA's and AMD's GPUs, and once only."""

import pytest

from ..contract.cases import DTYPES
from ..discovery import families_with
from ..processes import python
from ..tiers import full, slow

pytest.importorskip("triton")
each_family = pytest.mark.parametrize("family", families_with("triton"))


@each_family
def test_real_layers_compile_without_spills_or_narrow_loads(family):
    assert "sm_86 torch.float16" in python("-m", "tests.gpu.ahead_of_time", family)


@full
@pytest.mark.parametrize("target", ["sm_75", "sm_86", "sm_90", "sm_120", "gfx942"])
@each_family
def test_so_they_do_in_every_dtype_and_for_every_gpu(family, target):
    report = python("-m", "tests.gpu.ahead_of_time", "--all-dtypes", "--target", target, family)
    assert all(f"{target} {dtype}" in report for dtype in DTYPES)


@slow
def test_a_new_box_count_or_map_size_compiles_nothing():
    assert python("-m", "tests.gpu.specialisation").split() == families_with("triton")
