"""A plain `torch.onnx.export` gives standard nodes, and ONNX Runtime then gives our numbers."""

import functools

import onnx
import onnxruntime
import pytest
import torch
from torch.utils._pytree import tree_leaves

from visops._runtime.dispatch.onnx import FIRST_RELEASE

from ..discovery import merged
from ..tiers import since, slow
from .programs import CASES, Program, assert_same_outputs, dynamic_shapes, each, function_of, having, lacks, resized

pytestmark = [slow, since(FIRST_RELEASE, "export is refused")]


def session_of(program):
    """The exported program as a function of its flattened inputs."""
    model = program.model_proto
    onnx.checker.check_model(model)
    assert {node.domain for node in program.model.graph.all_nodes()} == {""} and not model.functions
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def run(*inputs):
        feeds = {slot.name: t.numpy() for slot, t in zip(session.get_inputs(), tree_leaves(inputs), strict=True)}
        return [torch.from_numpy(array) for array in session.run(None, feeds)]

    return run


@functools.cache
def _exported(name):
    case = next(case for case in CASES if case.name == name)
    inputs = case.inputs()
    program = torch.onnx.export(
        Program(case), ([inputs],), dynamic_shapes=([dynamic_shapes(case, inputs)],), verbose=False
    )
    return session_of(program)


def _awkward_rois(rois):
    nan, inf = float("nan"), float("inf")
    corners = [
        [nan, 0, nan, 1],
        [0, 0, inf, 4],
        [12, 14, 2, 3],
        [12, 3, 2, 14],
        [5, 5, 5, 5],
        [7.3, 6.1, 7.301, 6.101],
        [4, 2, 12, 10],
        [-90, -90, -50, -50],
        [-300.3, 2.2, 410.7, 9.1],
        [-3000.3, -2000.9, 4100.7, 900.1],
    ]
    return torch.cat([rois, torch.nn.functional.pad(torch.tensor(corners), (1, 0))])


# One test per case, since the export is the slow part.
@each(having("onnx"))
def test_onnx_runtime_gives_our_numbers(case):
    run, inputs = _exported(case.name), case.inputs()
    trials = {"as exported": inputs, "one": resized(case, 1), "more": resized(case, 11)} | case.odd_inputs(inputs)
    if "rois" in inputs:
        trials["no boxes"] = resized(case, 0)
    if "rois" in inputs and inputs["rois"].shape[1] == 5:
        rois = _awkward_rois(inputs["rois"])
        trials["awkward boxes"] = resized(case, len(rois)) | {"rois": rois}
    for name, values in trials.items():
        assert_same_outputs(run(values), case.call(**values), name)


@each([case for case in CASES if lacks(case, "onnx")])
def test_an_operator_without_a_translation_says_so(case):
    name = merged("RUNS_ON").get(function_of(case), function_of(case))
    with pytest.raises(torch.onnx.OnnxExporterError, match=f"{name}: .*no (onnx|graph)"):
        torch.onnx.export(Program(case), ([case.inputs()],), verbose=False)
