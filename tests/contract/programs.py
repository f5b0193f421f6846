"""A case as a program to compile or export, with the sizes that may change between its runs."""

import functools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

import visops

from ..discovery import collect
from ..tiers import full
from .cases import assert_close

CASES = collect("CASES")


def lacks(case, capability):
    """Whether the case's family says, in `WITHOUT`, that this must raise."""
    return any(case.name.startswith(prefix) and name == capability for prefix, name in collect("WITHOUT"))


def having(capability):
    return [case for case in CASES if not lacks(case, capability)]


def function_of(case):
    return case.name.partition("-")[0]


def one_per_function(cases):
    return list({function_of(case): case for case in reversed(cases)}.values())[::-1]


def is_quick(case):
    return case.quick or case.name in {first.name for first in one_per_function(CASES)}


def every(cases, is_quick=lambda case: True):
    marked = [pytest.param(case, id=case.name, marks=[] if is_quick(case) else full) for case in cases]
    return pytest.mark.parametrize("case", marked)


def each(cases):
    """The quick tier takes each function's first case, and the cases that ask for it."""
    return every(cases, is_quick)


class Program(torch.nn.Module):
    """Runs each case on its own inputs, and returns a list of outputs for each."""

    def __init__(self, *cases):
        super().__init__()
        self.calls = [case.call for case in cases]
        self.eval()

    def forward(self, inputs):
        return [_tensors(call(**inputs[index])) for index, call in enumerate(self.calls)]


def _tensors(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def counted(case, inputs):
    """The inputs whose first dimension is the box count or, where there are no boxes, the batch."""
    if "rois" in inputs:
        return [name for name in ("rois", "offset") if name in inputs]
    count = len(tree_leaves(inputs)[0])
    return [name for name, value in inputs.items() if name not in case.shared + case.fixed and len(value) == count > 1]


def resized(case, count):
    """A case's inputs with `count` boxes or images, and other masks."""
    inputs = case.inputs()
    changed = {name: inputs[name][torch.arange(count) % len(inputs[name])] for name in counted(case, inputs)}
    masks = {name: value for name, value in (inputs | changed).items() if getattr(value, "dtype", None) == torch.bool}
    return inputs | changed | {name: mask & (torch.rand(mask.shape) < 0.7) for name, mask in masks.items()}


def dynamic_shapes(case, inputs):
    names = counted(case, inputs)
    return {
        name: {0: torch.export.Dim.DYNAMIC} if name in names else tree_map(lambda _: None, value)
        for name, value in inputs.items()
    }


def assert_same_outputs(got, want, name=""):
    for index, (left, right) in enumerate(zip(tree_leaves(got), tree_leaves(want), strict=True)):
        assert left.dtype == right.dtype, f"{name} {index}"
        assert_close(left, right, f"{name} {index}")


def registered_operators():
    return sorted(
        name[len("visops::") :] for name in torch._C._dispatch_get_all_op_names() if name.startswith("visops::")
    )


class OperatorCalls(TorchDispatchMode):
    """Records the name and arguments of each visops operator that runs."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "visops":
            self.calls.append((func._opname, args))
        return func(*args, **kwargs or {})


@functools.cache
def operator_calls(channels_last):
    """One call of each operator. The last case to make it wins."""
    with visops.backend("reference"), OperatorCalls() as recorder:
        for case in CASES:
            case.run(case.inputs(channels_last=channels_last))
        for call in collect("OTHER_CALLS"):
            call()
    return dict(recorder.calls)


def differentiable(case, inputs, names):
    """The first output as a function of the flattened inputs of these names, and those inputs."""
    leaves, structure = tree_flatten({name: inputs[name] for name in names})
    return lambda *values: tree_leaves(case.call(**inputs | tree_unflatten(values, structure)))[0], tuple(leaves)


def requiring_grad(case, inputs):
    return inputs | {name: tree_map(lambda t: t.detach().requires_grad_(), inputs[name]) for name in case.gradients}


def with_gradients(run, cases, inputs):
    """Each case's outputs from `run(inputs)`, followed by its gradients."""
    inputs = [requiring_grad(case, values) for case, values in zip(cases, inputs, strict=True)]
    outputs = run(inputs)
    firsts = [output[0] for case, output in zip(cases, outputs, strict=True) if case.gradients]
    if firsts:
        torch.autograd.backward(firsts, [torch.arange(t.numel()).view(t.shape).cos().to(t) for t in firsts])
    return [
        [*output, *(leaf.grad for name in case.gradients for leaf in tree_leaves(values[name]))]
        for case, values, output in zip(cases, inputs, outputs, strict=True)
    ]
