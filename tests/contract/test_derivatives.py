"""Derivatives match float64 finite differences."""

import sys

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from ..discovery import collect
from ..tiers import full_on
from .programs import each

CASES = collect("CASES")
# GPU kernels add in any order, which moves the last bits.
OPTIONS = {"fast_mode": True, "nondet_tol": 1e-12, "atol": 1e-7, "rtol": 1e-5}


def _options(backend):
    # Undefined gradients are handled above the back ends, and cost the interpreter a third of its time.
    return OPTIONS | {"check_undefined_grad": backend != "triton"}


@pytest.fixture(autouse=True)
def _fail_quickly(monkeypatch):
    """A failed gradcheck would spend minutes on the whole Jacobian, only to print it."""
    monkeypatch.setattr(sys.modules["torch.autograd.gradcheck"], "_run_slow_mode_and_get_error", lambda *args: "")


def _as_function_of(case, names, device):
    inputs = case.inputs(torch.float64, device)
    leaves, structure = tree_flatten({name: inputs[name] for name in names})

    def function(*leaves):
        return tree_leaves(case.call(**inputs | tree_unflatten(leaves, structure)))[0]

    return function, [leaf.requires_grad_() for leaf in leaves]


@full_on("numba", "triton")
@each([case for case in CASES if case.gradients])
def test_gradients(case, backend, device):
    assert torch.autograd.gradcheck(*_as_function_of(case, case.gradients, device), **_options(backend))


@full_on("numba", "triton")
@each([case for case in CASES if case.second_order])
def test_second_and_forward_derivatives(case, backend, device):
    function, leaves = _as_function_of(case, case.second_order, device)
    assert torch.autograd.gradcheck(
        function, leaves, check_forward_ad=True, check_backward_ad=False, **_options(backend)
    )
    assert torch.autograd.gradgradcheck(function, leaves, **_options(backend))
