"""At each stated limit, a RoI operator runs under a cap on its address space."""

import sys

import pytest

from ..processes import script

# Each is a map's shape, a box, its count, the output's side and the sampling ratio. The largest tensor has 69 MB.
LIMITS = [
    ((1, 256, 200, 336), [0, -1e9, -1e9, 1e9, 1e9], 1, 14, 0),
    ((1, 1, 16, 16), [0, 1, 1, 14, 14], 1, 4096, 2),
    ((1, 1, 2000, 2000), [0, 1, 1, 1999, 1999], 1, (1, 16384), 0),
    ((1, 1, 8, 8), [0, 1, 1, 6, 6], 20000, 7, 1024),
]
_RUN = """
    import resource
    import torch, visops

    def pool(features, rois, side, ratio):
        return {call}

    def run(shape, box, count, side, ratio):
        features, rois = torch.ones(shape, requires_grad=True), torch.tensor([box] * count, dtype=torch.float32)
        output = pool(features, rois.requires_grad_(), side, ratio)
        output.sum().backward()
        assert -1e-6 < output.min() <= output.max() < 1.001 and features.grad.isfinite().all()

    # Threads and compilers reserve address space that they never use.
    torch.set_num_threads(1)
    for channels in (1, 256):
        run((1, channels, 4, 4), [0, 0, 0, 3, 3], 1, 2, 2)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
    for limit in {limits}:
        print(limit, flush=True)
        run(*limit)
"""
CALLS = {
    "roi_align": "visops.roi_align(features, rois, side, 1, ratio)",
    "roi_align-max": "visops.roi_align(features, rois, side, 1, min(ratio, 16), 'max')",
    "roi_pool": "visops.roi_pool(features, rois, side)",
    "prroi_pool": "visops.prroi_pool(features, rois, side)",
    "multilevel_roi_align": "visops.multilevel_roi_align([features], rois, side, [1], ratio)",
}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's RLIMIT_AS")
@pytest.mark.parametrize("backend", ["reference", "numba"])
@pytest.mark.parametrize("name", CALLS)
def test_a_gigabyte_is_enough(name, backend):
    printed = script(_RUN.format(call=CALLS[name], limits=LIMITS), VISOPS_BACKEND=backend)
    assert len(printed.splitlines()) == len(LIMITS)
