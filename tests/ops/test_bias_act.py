import math
from functools import partial
from math import nan

import pytest
import torch

import visops

from ..contract.cases import assert_close
from .support import assert_values, gradients

FORMULAS = {
    "linear": lambda z: z,
    "relu": lambda z: max(z, 0) * 2**0.5,
    "lrelu": lambda z: max(z, 0.2 * z) * 2**0.5,
    "tanh": math.tanh,
    "sigmoid": lambda z: 1 / (1 + math.exp(-z)),
    "elu": lambda z: z if z >= 0 else math.expm1(z),
    "selu": lambda z: 1.0507009873554805 * (z if z >= 0 else 1.6732632423543772 * math.expm1(z)),
    "softplus": lambda z: math.log1p(math.exp(z)),
    "swish": lambda z: z / (1 + math.exp(-z)) * 2**0.5,
}


def _gradient(call, *values):
    return gradients(call, {"input": torch.tensor([values])}, ["input"], restride=torch.ones_like)["grad input 0"]


@pytest.mark.parametrize("act", FORMULAS)
@pytest.mark.parametrize("records", [False, True])
def test_each_activation_and_its_two_derivatives(act, records):
    input = torch.tensor([[-3, -0.4, 0.7, 21]], dtype=torch.float64, requires_grad=records)
    bias = torch.full((4,), 0.125, dtype=torch.float64, requires_grad=records)
    for offset, shift in ((bias, 0.125), (None, 0)):
        assert_values(visops.bias_act(input, offset, act=act), [FORMULAS[act](z + shift) for z in input[0].tolist()])
    assert input.tolist() == [[-3, -0.4, 0.7, 21]]
    if records:
        assert torch.autograd.gradgradcheck(partial(visops.bias_act, act=act, gain=-1.5, clamp=2), (input, bias))


def test_a_clipped_value_has_no_gradient():
    assert_values(_gradient(partial(visops.bias_act, clamp=1), 0.5, 5), [1, 0])


@pytest.mark.parametrize("act", FORMULAS)
def test_nan_stays(act):
    assert visops.bias_act(torch.tensor([nan]), act=act, clamp=1).isnan().all()


@pytest.mark.parametrize(("shape", "dim"), [((2, 3, 1), 1), ((3,), 0), ((2, 1, 3), -1)])
def test_any_rank(shape, dim):
    bias = torch.zeros(3, requires_grad=True)
    visops.bias_act(torch.ones(shape), bias, dim).sum().backward()
    assert_values(bias.grad, [math.prod(shape) / 3] * 3)


def test_the_leaky_relus_gradient_follows_its_input_and_not_its_output():
    assert_values(
        _gradient(partial(visops.fused_bias_leakyrelu, bias=torch.zeros(3), negative_slope=-0.5, scale=1), -1.0, 0, 1),
        [-0.5, -0.5, 1],
    )
    assert_values(_gradient(partial(visops.fused_bias_leakyrelu, bias=None, scale=-2), -1.0, 1), [-0.4, -2])


def test_a_float32_bias_leaves_half_precision_alone():
    output = visops.FusedBiasLeakyReLU(2)(torch.tensor([[-60000, 1]], dtype=torch.float16))
    assert output.dtype == torch.float16
    assert_close(output, torch.tensor([[-12000, 1]]) * 2**0.5)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"act": "gelu"}, ValueError, "act must be one of linear, .* got 'gelu'"),
        ({"bias": torch.ones(1)}, ValueError, r"bias must have shape \(3\), got \(1,\)"),
        ({"dim": 2}, ValueError, "must have a dimension 2"),
        ({"clamp": -1}, ValueError, "clamp must be in"),
        ({"gain": nan}, ValueError, "gain must be in"),
        ({"input": torch.ones(2, 3).long()}, TypeError, "input must be float32"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=f"bias_act: .*{message}"):
        visops.bias_act(**{"input": torch.ones(2, 3), "bias": torch.ones(3)} | change)
