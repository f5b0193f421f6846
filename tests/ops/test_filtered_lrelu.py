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


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("chunk_bytes", [1, 3_000, 40_000])
def test_chunks_give_what_the_whole_gives(monkeypatch, layout, chunk_bytes):
    features, bias, taps = torch.randn(5, 33, 4, 4).to(memory_format=layout), torch.randn(33), torch.randn(4)
    want = visops.filtered_lrelu(features, taps, taps, bias, 2, 2, 3, clamp=2)
    monkeypatch.setattr("visops._ops.filtered_lrelu._CHUNK_BYTES", chunk_bytes)
    got = visops.filtered_lrelu(features, taps, taps, bias, 2, 2, 3, clamp=2)
    assert_close(got, want)
    assert got.stride() == want.stride()
    with pytest.raises(ValueError, match="filtered_lrelu: bias must"):
        visops.filtered_lrelu(features, taps, taps, torch.ones(34), 2, 2, 3)


def test_without_filters_it_is_bias_act():
    features, bias = torch.randn(2, 3, 4, 5), torch.randn(3)
    assert_close(visops.filtered_lrelu(features, bias=bias), visops.bias_act(features, bias, act="lrelu"))


@pytest.mark.parametrize("change", [{"gain": 0}, {"slope": -1}, {"clamp": -1}, {"bias": torch.ones(2)}], ids=str)
def test_bad_arguments(change):
    with pytest.raises(ValueError, match=f"filtered_lrelu: {next(iter(change))} must"):
        visops.filtered_lrelu(torch.ones(1, 3, 4, 4), **change)
