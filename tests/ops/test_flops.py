"""`FlopCounterMode` counts the masked convolution as it counts an ordinary one, at the selected positions."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import visops

from ..tiers import since


def _flops(mask, device="cpu", backward=True):
    layer = visops.MaskedConv2d(4, 6, 3, stride=2, padding=1, device=device)
    features = torch.randn(2, 4, 8, 8, device=device, requires_grad=backward)
    with FlopCounterMode(display=False) as counter, torch.inference_mode(not backward):
        output = layer(features, mask)
        if backward:
            output.sum().backward()
    return counter.get_total_flops()


@pytest.mark.parametrize("backward", [pytest.param(False, marks=since("2.8", "inference may count nothing")), True])
def test_the_count_is_in_proportion_to_the_mask(backward):
    dense = _flops(None, backward=backward)
    assert dense > 0
    assert _flops(torch.ones(2, 4, 4), backward=backward) == dense
    assert _flops(torch.eye(4)[None], backward=backward) == dense // 4
    assert _flops(torch.zeros(2, 4, 4), backward=backward) == 0


def test_a_mask_without_data_counts_as_full():
    assert _flops(torch.empty(2, 4, 4, device="meta"), "meta") == _flops(None)
