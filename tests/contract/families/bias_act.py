from functools import partial

import torch

import visops
from visops._ops.bias_act import ACTIVATIONS

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..modules import ModuleCase

_BOTH = ("input", "bias")


def _make():
    return {"input": torch.randn(2, 19, 3, 4, dtype=torch.float64), "bias": torch.randn(19, dtype=torch.float64)}


def _case(name, **settings):
    call = partial(getattr(visops, name.partition("-")[0]), **settings)
    return Case(name, call, _make, _BOTH, _BOTH, _BOTH, shared=("bias",))


CASES = [
    _case("bias_act-swish", act="swish"),
    _case("bias_act-clamped", act="lrelu", alpha=0.1, gain=2, clamp=2.99),
    _case("fused_bias_leakyrelu"),
]
RECORDINGS = [
    Recording(name, getattr(visops, name), gradients={name: f"grad_{name}" for name in _BOTH})
    for name in ("bias_act", "fused_bias_leakyrelu")
]
MODULES = [
    ModuleCase("FusedBiasLeakyReLU", lambda: visops.FusedBiasLeakyReLU(3), lambda: (torch.randn(2, 3),), ("bias",))
]
WITHOUT = [("bias_act", "autocast"), ("fused_bias_leakyrelu", "autocast")]


def draw_bias_act(draw):
    shape = draw.map_shape()[: draw.choice(2, 3, 4)]
    dim = draw.choice(*range(len(shape)))
    inputs = {"input": draw.features(*shape)} | ({"bias": draw.features(shape[dim])} if draw.chance(0.8) else {})
    settings = {"alpha": draw.number(None, -0.5), "gain": draw.number(None, -2), "clamp": draw.clamp(*inputs.values())}
    act = draw.choice(*ACTIVATIONS)
    # At NaN, the slope of PyTorch's elu depends on whether a vector or a scalar loop meets the element.
    gradients = () if act in ("elu", "selu") and not all(t.isfinite().all() for t in inputs.values()) else _BOTH
    return drawn_case(visops.bias_act, inputs, _BOTH, gradients, dim=draw.integer(dim), act=act, **settings)


GENERATORS = [draw_bias_act]
