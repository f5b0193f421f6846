"""`torch.compile` takes every operator whole, forward and backward, and fake tensors describe its outputs truly."""

import pytest
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves, tree_map

from visops._runtime.torch_internals import is_at_least

from ..tiers import slow
from .programs import (
    CASES,
    Program,
    assert_same_outputs,
    each,
    having,
    lacks,
    one_per_function,
    resized,
    with_gradients,
)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # Later releases turn this on with fullgraph=True.
    with torch._dynamo.config.patch({} if is_at_least("2.9") else {"capture_dynamic_output_shape_ops": True}):
        yield


def _assert_matches_eager(compiled, cases, inputs):
    got, want = with_gradients(compiled, cases, inputs), with_gradients(Program(*cases), cases, inputs)
    for case, left, right in zip(cases, got, want, strict=True):
        assert_same_outputs(left, right, case.name)


@slow
def test_inductor():
    """One graph holds all cases, in alternating layouts, because each Inductor build takes seconds."""
    cases = having("compile")
    inputs = [case.inputs(channels_last=number % 2 == 1) for number, case in enumerate(cases)]
    _assert_matches_eager(torch.compile(Program(*cases), fullgraph=True), cases, inputs)


@each(one_per_function(having("compile")))
def test_other_counts_and_masks_make_no_new_graph(case):
    compiled = torch.compile(Program(case), backend="aot_eager", fullgraph=True, dynamic=True)
    # Dynamo assumes that sizes which are equal at first stay so, and no case has a side of 23.
    _assert_matches_eager(compiled, [case], [resized(case, 23)])
    with torch._dynamo.config.patch(error_on_recompile=True):
        for count in (7, 2, 40):
            _assert_matches_eager(compiled, [case], [resized(case, count)])


@each([case for case in CASES if lacks(case, "compile")])
def test_a_call_that_cannot_be_one_graph_breaks_it(case):
    with pytest.raises(torch._dynamo.exc.TorchDynamoException):
        torch.compile(Program(case), backend="eager", fullgraph=True)([case.inputs()])
    _assert_matches_eager(torch.compile(Program(case), backend="eager"), [case], [case.inputs()])


def _described(results):
    return {name: (tensor.shape, tensor.stride(), tensor.dtype) for name, tensor in results.items()}


@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "channels_last"])
@each(having("meta"))
def test_meta_tensors_get_the_true_shapes_and_strides(case, channels_last):
    real = case.run(case.inputs(torch.bfloat16, channels_last=channels_last))
    meta = case.run(case.inputs(torch.bfloat16, "meta", channels_last))
    assert _described(meta) == _described(real)
    assert all(tensor.is_meta for tensor in meta.values())


@each([case for case in one_per_function(CASES) if lacks(case, "meta") and not lacks(case, "export")])
def test_a_size_that_the_data_decides_is_symbolic(case):
    with pytest.raises((NotImplementedError, RuntimeError)):
        case.call(**case.inputs(device="meta"))
    inputs = case.inputs()
    with FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True) as mode, enable_python_dispatcher():
        output = tree_leaves(case.call(**tree_map(mode.from_tensor, inputs)))[0]
    assert isinstance(output.shape[0], torch.SymInt)
