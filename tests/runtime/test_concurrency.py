"""CPU kernels beside other threads and processes."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import visops

from ..contract import cases
from ..processes import script
from ..tiers import slow


def _pool_and_differentiate(job):
    # Autograd's engine refuses a forked child once the parent has seen a GPU, even a fake one.
    output = visops.roi_align(*job, 7)
    return output, torch.ops.visops.roi_align_backward(output, job[1], (2, 20, 30), False, 1.0, 0, True)


def _jobs(count):
    return [(torch.randn(2, 80, 20, 30), cases.random_rois(50, 2, 20, 30).float()) for _ in range(count)]


def test_calls_from_several_python_threads():
    jobs, run = _jobs(8) * 4, _pool_and_differentiate
    with ThreadPoolExecutor(4) as threads:
        torch.testing.assert_close(list(threads.map(run, jobs)), list(map(run, jobs)), rtol=0, atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_forked_workers_after_the_parent_has_used_its_threads():
    jobs, run = _jobs(4), _pool_and_differentiate
    # Triton's interpreter leaves earlier tests' huge tensors in cycles, and Linux will not fork so much memory.
    gc.collect()
    with cases.threads(3):
        want = list(map(run, jobs))
        assert torch.get_num_threads() == 3
        loader = DataLoader(jobs, None, num_workers=2, collate_fn=run, multiprocessing_context="fork", timeout=300)
        torch.testing.assert_close(list(loader), want, rtol=0, atol=0)


@slow
def test_threads_and_a_forked_worker_during_the_first_compilation(tmp_path):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        import time
        import torch, visops
        import visops._ops.tin_shift.cpu

        def shifted(step):
            clip = torch.tensor([1.0, 2, 3]).view(1, 3, 1, 1)
            return visops.tin_shift(clip, torch.tensor([[step]])).flatten().tolist()

        want = [[2, 3, 0], [1, 2, 3], [0, 1, 2]]
        with ThreadPoolExecutor(3) as threads:
            results = threads.map(shifted, [-1, 0, 1])
            time.sleep(0.1)
            options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 300}
            assert list(torch.utils.data.DataLoader([-1, 0, 1], None, collate_fn=shifted, **options)) == want
            assert list(results) == want
    """
    script(source, VISOPS_CACHE_DIR=tmp_path)


_FORKING = """
    import multiprocessing, threading, time
    import torch

    torch.set_num_threads(2)
    features, rois = torch.full((1, 64, 16, 16), 3.0), torch.tensor([[0.0, 1, 1, 9, 9]] * 8)

    def pool():
        import visops
        assert all(abs(value - 3) < 1e-5 for value in visops.roi_align(features, rois, 7).numpy().flat)

    def fork():
        child = multiprocessing.get_context("fork").Process(target=pool, daemon=True)
        child.start()
        return child

    def finish(*children):
        for child in children:
            child.join(200)
        assert [child.exitcode for child in children] == [0] * len(children)
"""


@slow
@pytest.mark.parametrize(
    "parent", ["pool()", "torch.ones(2**22).sum()"], ids=["our_kernel", "pytorchs_before_the_import"]
)
def test_a_plain_fork_after_threaded_work(parent):
    script(_FORKING, f"{parent}; finish(fork()); pool(); finish(fork()); assert torch.get_num_threads() == 2")


@slow
def test_forks_while_another_thread_makes_the_first_call():
    source = """
        import visops
        first, children = threading.Thread(target=pool), []
        first.start()
        for pause in (0, 0.02, 0.1):
            time.sleep(pause)
            children.append(fork())
        first.join()
        finish(*children)
    """
    script(_FORKING, source)
