"""At each stated limit, and where a definition must be split, a family runs under a cap on its address space."""

import sys

import pytest

from ..discovery import collect
from ..processes import script
from ..tiers import slow
from .programs import every

_RUN = """
    import resource
    import torch
    from tests.discovery import collect

    (limit,) = (limit for limit in collect("LIMITS") if limit.name == {name!r})
    # Threads and compilers reserve address space that they never use.
    torch.set_num_threads(1)
    limit.run(False)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
    limit.run(True)
    print("done")
"""


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's RLIMIT_AS")
@pytest.mark.parametrize("backend", ["reference", "numba"])
@every(collect("LIMITS"), lambda limit: limit.quick)
def test_a_gigabyte_is_enough(case, backend):
    assert script(_RUN.format(name=case.name), VISOPS_BACKEND=backend).strip() == "done"
