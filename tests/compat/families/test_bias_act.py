import importlib
from functools import partial

import pytest
import torch
from mmcv import ops

import visops
from visops._ops.bias_act import ACTIVATIONS

from ..entry_points import EntryPoint, assert_same_two_derivatives, noise_like


def _arguments():
    values = noise_like(torch.empty(2, 3, 4), "input", "xref", "yref", "dy", "refer") | {"bias": torch.randn(3)}
    return values | {"grad": 1, "dim": 1, "act": 3, "alpha": 0.2, "gain": 2, "scale": 2, "clamp": 1}


_REFUSALS = [({"act": 10}, ValueError, "act must be in"), ({"grad": 3}, ValueError, "grad must be in")]
ENTRY_POINTS = [EntryPoint(name, _arguments, refusals=_REFUSALS) for name in ("bias_act", "fused_bias_leakyrelu")]
LAYERS = {"mmcv.bias_act": (partial(ops.bias_act, act="lrelu"), lambda: (torch.randn(2, 3, 4), torch.randn(3)))}


@pytest.mark.parametrize("act", ACTIVATIONS)
def test_the_entry_point_serves_mmcvs_path_for_gpus(act):
    # That path gives the linear activation nothing from which to tell a clipped value.
    settings = {"dim": 1, "act": act, "alpha": 0.3, "gain": 1.5, "clamp": None if act == "linear" else 1.2}
    function = importlib.import_module("mmcv.ops.bias_act")._bias_act_cuda(**settings)
    assert_same_two_derivatives(
        function.apply, partial(visops.bias_act, **settings), torch.randn(2, 3, 4, 5), torch.randn(3)
    )


def test_so_does_the_leaky_relus():
    function = importlib.import_module("mmcv.ops.fused_bias_leakyrelu").FusedBiasLeakyReLUFunction
    theirs, ours = lambda *tensors: function.apply(*tensors, 0.2, 2**0.5), visops.fused_bias_leakyrelu
    assert_same_two_derivatives(theirs, ours, torch.randn(2, 3, 4, 5), torch.randn(3))
