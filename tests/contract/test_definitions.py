"""A definition gives the same results in chunks, and its derived backward holds wherever an operator can be called."""

import contextlib
import importlib

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.flop_counter import FlopCounterMode

import visops
from visops._families import FAMILIES
from visops._runtime import memory
from visops._runtime.dispatch.definitions import Definition

from .cases import assert_all_close, assert_close
from .programs import (
    CASES,
    OperatorCalls,
    Program,
    assert_same_outputs,
    each,
    every,
    lacks,
    one_per_function,
    with_gradients,
)


def _is_split(family):
    names = {} if family.is_plain else vars(importlib.import_module(f"{family.package}.reference"))
    return any(isinstance(value, Definition) and value.axes for value in names.values())


DEFINED = [case for case in CASES if _is_split(FAMILIES[case.family])]
CONTEXTS = {
    "profiler": torch.profiler.profile,
    "dispatch mode": OperatorCalls,
    "flop counter": lambda: FlopCounterMode(display=False),
    "saved-tensor hooks": torch.autograd.graph.save_on_cpu,
    "function mode": lambda: torch.device("cpu"),
}


@pytest.fixture(autouse=True)
def _on_the_reference(guards):
    with visops.backend("reference"):
        yield


@pytest.mark.parametrize("elements", [1, 1000])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
@every(DEFINED)
def test_chunks_give_what_the_whole_gives(case, dtype, elements, monkeypatch):
    inputs, evaluations = case.inputs(dtype, channels_last=dtype == torch.bfloat16), []
    want = case.run(inputs)
    monkeypatch.setattr(memory, "CHUNK", elements)
    monkeypatch.setattr(torch.Tensor, "narrow", lambda *args: evaluations.append(1) or torch.narrow(*args))
    monkeypatch.setattr(memory, "slices", lambda *args, cut=memory.slices: evaluations.append(1) or cut(*args))
    assert_all_close(case.run(inputs), want)
    assert evaluations or elements > 1


@pytest.mark.parametrize("context", CONTEXTS)
@every(DEFINED)
def test_while_something_watches(case, context):
    want = case.run(case.inputs())
    with CONTEXTS[context]():
        got = case.run(case.inputs())
    assert_all_close(got, want, tolerance=0)


@pytest.mark.parametrize("context", [torch.inference_mode, torch.no_grad, contextlib.nullcontext])
@every(DEFINED)
def test_a_backward_operator_needs_no_autograd_around_it(case, context):
    with OperatorCalls() as recorder:
        case.run(case.inputs())
    for name, args in recorder.calls:
        args, operator = tree_map_only(torch.Tensor, torch.Tensor.detach, args), getattr(torch.ops.visops, name)
        with context():
            got = tree_leaves(operator(*tree_map_only(torch.Tensor, torch.clone, args)))
        for left, right in zip(got, tree_leaves(operator(*args)), strict=True):
            assert left.any() and not left.requires_grad
            assert_close(left, right, name, tolerance=0)


@each(one_per_function([case for case in DEFINED if not lacks(case, "meta")]))
def test_compiled(case):
    torch.compiler.reset()
    inputs = [case.inputs()]
    got = with_gradients(torch.compile(Program(case), backend="aot_eager", fullgraph=True), [case], inputs)
    assert_same_outputs(got, with_gradients(Program(case), [case], tree_map(torch.clone, inputs)))
