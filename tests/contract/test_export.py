"""An exported program holds our operators as single nodes, and runs at other sizes in another process."""

import subprocess
import sys

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from visops._families import FAMILIES

from ..tiers import full, slow
from .programs import (
    OperatorCalls,
    Program,
    assert_same_outputs,
    dynamic_shapes,
    each,
    having,
    one_per_function,
    resized,
)

_LOAD_AND_RUN = """
import sys, torch, visops
program = torch.export.load(sys.argv[1] + "/program.pt2").module()
torch.save([program(inputs) for inputs in torch.load(sys.argv[1] + "/inputs.pt")], sys.argv[1] + "/outputs.pt")
"""


def _export(cases, **options):
    inputs = [case.inputs() for case in cases]
    shapes = list(map(dynamic_shapes, cases, inputs))
    return torch.export.export(Program(*cases), (inputs,), dynamic_shapes=(shapes,), **options)


@slow
def test_a_saved_program_runs_in_a_new_process(tmp_path):
    cases = having("export")
    torch.export.save(_export(cases), tmp_path / "program.pt2")
    trials = [[resized(case, count) for case in cases] for count in (1, 7)]
    trials.append([resized(case, 0 if "rois" in case.inputs() else 1) for case in cases])
    torch.save(trials, tmp_path / "inputs.pt")

    subprocess.run([sys.executable, "-c", _LOAD_AND_RUN, tmp_path], check=True, timeout=600)

    for inputs, outputs in zip(trials, torch.load(tmp_path / "outputs.pt"), strict=True):
        for case, values, got in zip(cases, inputs, outputs, strict=True):
            assert_same_outputs(got, case.call(**values), case.name)


@full
@each(one_per_function(having("export")))
def test_strict_export_and_decomposition_keep_the_operator(case):
    program = _export([case], strict=True).run_decompositions()
    has_operator = any(getattr(node.target, "namespace", "") == "visops" for node in program.graph.nodes)
    with OperatorCalls() as eager:
        case.call(**case.inputs())
    assert has_operator == bool(eager.calls) and (has_operator or FAMILIES[case.family].is_plain)
    inputs = resized(case, 7)
    assert_same_outputs(program.module()([inputs]), case.call(**inputs))


@each(having("export"))
def test_a_torchscript_trace_runs_on_other_values(case):
    def run(*tensors):
        return tree_leaves(case.call(**tree_unflatten(tensors, structure)))

    tensors, structure = tree_flatten(case.inputs())
    others = [tensor * 0.9 if tensor.is_floating_point() else tensor for tensor in tensors]
    assert_same_outputs(torch.jit.trace(run, tensors)(*others), run(*others))
