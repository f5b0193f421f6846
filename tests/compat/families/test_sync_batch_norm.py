import pytest
import torch
from mmcv.ops.sync_bn import SyncBatchNormFunction

from ...contract.cases import assert_close
from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(2, 3, 5), "input", "norm", "output", "grad_output", "grad_input")
    values |= noise_like(torch.empty(3), "mean", "weight", "bias", "grad_weight", "grad_bias")
    values |= {name: torch.rand(3) + 0.5 for name in ("var", "std")} | dict.fromkeys(("running_mean", "running_var"))
    return values | {"eps": 1e-5, "momentum": torch.zeros(1), "group_size": 2}


ENTRY_POINTS = [
    EntryPoint("sync_bn_forward_mean", _arguments, "mean"),
    EntryPoint("sync_bn_forward_var", _arguments, "var"),
    EntryPoint("sync_bn_forward_output", _arguments, "norm std output"),
    EntryPoint("sync_bn_backward_param", _arguments, "grad_weight grad_bias"),
    EntryPoint("sync_bn_backward_data", _arguments, "grad_input"),
]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"])
def test_the_entry_points_normalise_under_mmcvs_own_function(layout):
    features, grad = (torch.randn(3, 4, 2, 5).contiguous(memory_format=layout) for _ in range(2))
    leaves, results = [features.requires_grad_(), *torch.randn(2, 4, requires_grad=True)], []
    for function in (
        lambda running: SyncBatchNormFunction.apply(features, *running, *leaves[1:], 0.3, 1e-3, None, 1, "N"),
        lambda running: torch.nn.functional.batch_norm(features, *running, *leaves[1:], True, 0.3, 1e-3),
    ):
        running = torch.zeros(4), torch.ones(4)
        output = function(running)
        results.append([output, *running, *torch.autograd.grad(output, leaves, grad)])
    for got, want in zip(*results, strict=True):
        assert_close(got, want)
