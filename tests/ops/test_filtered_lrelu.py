import pytest
import torch
from scipy import signal

import visops

from ..contract.cases import assert_close


def test_against_scipy():
    features, (bias, first, second) = (
        torch.randn(2, 4, 5, 6, dtype=torch.float64),
        torch.randn(3, 4, dtype=torch.float64),
    )
    fine = signal.upfirdn(first, signal.upfirdn(first, features + bias[:, None, None], 2, axis=2), 2, axis=3) * 4
    fine = (1.5 * fine.clip(0) + 0.15 * fine.clip(None, 0)).clip(-3, 3)
    want = signal.convolve(fine, second.outer(second)[None, None].numpy(), "valid")[..., ::3, ::3]
    assert_close(visops.filtered_lrelu(features, first, second, bias, 2, 3, (3, 2) * 2, 1.5, 0.1, 3), want)


def test_without_filters_it_is_bias_act():
    features, bias = torch.randn(2, 3, 4, 5), torch.randn(3)
    assert_close(visops.filtered_lrelu(features, bias=bias), visops.bias_act(features, bias, act="lrelu"))


@pytest.mark.parametrize("change", [{"gain": 0}, {"slope": -1}, {"clamp": -1}, {"bias": torch.ones(2)}], ids=str)
def test_bad_arguments(change):
    with pytest.raises(ValueError, match=f"filtered_lrelu: {next(iter(change))} must"):
        visops.filtered_lrelu(torch.ones(1, 3, 4, 4), **change)
