import pytest
import torch

import visops

from ..contract.cases import assert_close
from ..tiers import full


def _inputs(centres, channels):
    features = torch.randn(2, 1, 9, 2, channels)
    return torch.randn(1, centres, 4, 2), *features, torch.randint(9, (1, centres, 4))


@pytest.mark.parametrize(("centres", "channels"), [(5, 3), pytest.param(9000, 64, marks=full)])
def test_an_invalid_neighbour_clears_only_its_own_output(centres, channels):
    scores, points, middles, indices = _inputs(centres, channels)
    want = torch.einsum("nkm,nkmo->onk", scores[0], points[0, indices[0]] - middles[0, indices[0, :, :1]])
    indices[0, 1, 2], want[:, 1, 2] = 9, 0
    assert_close(visops.assign_score_withk(scores, points, middles, indices)[0], want)


def test_refusals():
    *floats, indices = _inputs(5, 3)
    with pytest.raises(ValueError, match="aggregate must be 'sum'"):
        visops.assign_score_withk(*floats, indices, "max")
    indices[0, 2, 0] = -1
    with pytest.raises(IndexError, match=r"first column of knn_idx must be in \[0, 9\), got -1 at \(0, 2, 0\)"):
        visops.assign_score_withk(*floats, indices)
