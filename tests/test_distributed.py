"""Two ranks that compile the kernels at the same time train as one process does."""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import visops

from .processes import two_ranks

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[1] / "examples" / "train_ddp.py"
STEPS = 40
COMPARED_STEPS = 5


def _gradients_of_the_example():
    """Run the unedited example, and return the gradients of each of its steps."""
    steps = []

    def record(optimizer, args, kwargs):
        steps.append([parameter.grad.clone() for parameter in optimizer.param_groups[0]["params"]])

    sys.argv = [str(EXAMPLE), "--steps", str(STEPS)]
    with register_optimizer_step_pre_hook(record):
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    return steps


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_ranks_get_the_gradients_of_one_process(tmp_path, monkeypatch):
    starved = runpy.run_path(str(EXAMPLE))["make_batch"](step=1, rank=1, ranks=2)
    assert len(starved.rois) == 0 and not starved.mask.any()

    cache = tmp_path / "cache"
    printed = two_ranks("-m", __name__, tmp_path, VISOPS_CACHE_DIR=cache, VISOPS_BACKEND="numba")
    assert any(path.is_file() for path in cache.rglob("*"))
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < losses[0] / 4

    monkeypatch.setattr(sys, "argv", [])
    with visops.backend("reference"):
        alone = _gradients_of_the_example()[:COMPARED_STEPS]
    assert all(gradient.any() for step in alone for gradient in step)
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt")[:COMPARED_STEPS], alone, rtol=1e-4, atol=1e-6)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.save(_gradients_of_the_example(), folder / f"{os.environ['RANK']}.pt")
