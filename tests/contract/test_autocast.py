"""Under autocast the features run in the low precision, and geometry is never narrowed."""

import itertools

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map

from ..tiers import full, quick_on, slow
from .cases import TOLERANCE, assert_close
from .programs import (
    CASES,
    OperatorCalls,
    Program,
    assert_same_outputs,
    differentiable,
    each,
    having,
    lacks,
    one_per_function,
    requiring_grad,
    with_gradients,
)


def _lowered(case, dtype):
    """The case with the casts that autocast should make written out."""
    names = () if lacks(case, "autocast") else case.features

    def run(inputs):
        (values,) = inputs
        return Program(case)([values | {n: tree_map(lambda t: t.to(dtype), values[n]) for n in names}])

    return run


def _under_autocast(run, device, dtype):
    return torch.autocast(device, dtype)(run)


@quick_on("dtype", [torch.bfloat16, torch.float16])
@each(CASES)
def test_equals_casting_the_features_by_hand(case, dtype, device_type):
    inputs = [case.inputs(device=device_type)]
    got = with_gradients(_under_autocast(Program(case).forward, device_type, dtype), [case], inputs)
    want = with_gradients(_lowered(case, dtype), [case], inputs)
    torch.testing.assert_close(
        got, want, **({"rtol": 0, "atol": 0} if device_type == "cpu" else {"rtol": 0.05, "atol": 0.05})
    )


@full
@pytest.mark.parametrize("dtypes", [*itertools.permutations([torch.bfloat16, torch.float16])], ids=str)
@each([case for case in CASES if lacks(case, "autocast")])
def test_half_precision_input_under_the_other_half_precision(case, dtypes):
    inputs = case.inputs(dtypes[0])
    got = _under_autocast(case.call, "cpu", dtypes[1])(**inputs)
    for left, right in zip(tree_leaves(got), tree_leaves(case.call(**inputs)), strict=True):
        assert_close(left, right, tolerance=TOLERANCE[dtypes[0]])


@each([case for case in CASES if case.gradients])
def test_a_backward_pass_under_autocast_keeps_its_forwards_precision(case):
    def gradients(enabled):
        function, leaves = differentiable(case, requiring_grad(case, case.inputs()), case.gradients)
        output = function(*leaves)
        with torch.autocast("cpu", enabled=enabled):
            return torch.autograd.grad(output, leaves, torch.full_like(output, 1.001))

    torch.testing.assert_close(gradients(True), gradients(False), rtol=0, atol=0)


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device_type(request):
    return request.param


@full
@each(one_per_function(CASES))
def test_float64_is_left_alone(case):
    inputs = case.inputs(torch.float64)
    with torch.autocast("cpu", torch.bfloat16):
        got = case.run(inputs)
    torch.testing.assert_close(got, case.run(inputs), rtol=0, atol=0)


@each(one_per_function([case for case in having("meta") if not lacks(case, "autocast")]))
def test_cuda_autocast_on_fake_tensors(case):
    def dtypes(device):
        with FakeTensorMode(), OperatorCalls() as recorder:
            inputs = tree_map(lambda t: torch.empty(t.shape, dtype=t.dtype, device=device), real)
            # torch.autocast turns itself off on a machine without a GPU.
            torch.set_autocast_enabled(device, True)
            try:
                output = tree_leaves(case.call(**inputs))[0]
            finally:
                torch.set_autocast_enabled(device, False)
        assert output.dtype == torch.get_autocast_dtype(device)
        return [t.dtype == output.dtype for t in tree_leaves(recorder.calls) if isinstance(t, torch.Tensor)]

    real = case.inputs()
    assert dtypes("cuda") == dtypes("cpu")


@slow
def test_compiled():
    torch.compiler.reset()
    cases = one_per_function(having("compile"))
    program, inputs = Program(*cases), [case.inputs() for case in cases]
    compiled = torch.compile(program, backend="aot_eager", fullgraph=True)
    got, want = (
        with_gradients(_under_autocast(run, "cpu", torch.bfloat16), cases, inputs) for run in (compiled, program)
    )
    assert_same_outputs(got, want)
