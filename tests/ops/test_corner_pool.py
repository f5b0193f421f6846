from functools import partial
from math import inf, nan

import numpy as np
import pytest
import torch

import visops

from ..contract.cases import assert_close
from .support import assert_values, gradients


def _run(row, mode, grad):
    pool, inputs = partial(visops.corner_pool, mode=mode), {"input": torch.tensor(row).view(1, 1, 1, -1)}
    return gradients(pool, inputs, ["input"], restride=lambda like: torch.tensor(grad).view_as(like)).values()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"])
@pytest.mark.parametrize(
    ("mode", "axis", "flips"), [("top", 2, 2), ("bottom", 2, ()), ("left", 3, 3), ("right", 3, ())]
)
def test_against_numpy(mode, axis, flips, layout, backend):
    features = torch.randn(2, 70, 67, 5).contiguous(memory_format=layout)
    want = np.flip(np.maximum.accumulate(np.flip(features.numpy(), flips), axis), flips)
    assert_close(visops.corner_pool(features, mode), want.copy(), tolerance=0)


def test_the_nearest_of_equal_values_wins(backend):
    assert_values([*_run([1.0, 1, 1], "right", [1.0, 2, 4])][1], [1, 2, 4])
    assert_values([*_run([0.0, 1, 0, 1], "left", [1.0, 2, 4, 8])][1], [0, 3, 0, 12])


def test_nan_propagates_and_an_infinite_gradient_stays_with_its_winner(backend):
    output, grad = _run([-inf, 2, 1, nan, 9], "right", [1.0, inf, 2, 4, 8])
    assert_values(output, [-inf, 2, 2, nan, nan])
    assert_values(grad, [1, inf, 0, 12, 0])


def test_an_unknown_mode_raises_at_once():
    with pytest.raises(ValueError, match=r"corner_pool: mode must be .* got 'up'"):
        visops.CornerPool("up")
