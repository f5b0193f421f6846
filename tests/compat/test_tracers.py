"""Every name in `compat` under PyTorch's tracers and modes, and on tensors whose memory is not what it seems."""

import io
import itertools

import pytest
import torch
from mmengine.analysis import get_model_complexity_info
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves

from ..contract.cases import assert_close
from ..contract.programs import OperatorCalls, assert_same_outputs, every
from ..discovery import collect, merged
from ..tiers import quick_on, slow

pytestmark = pytest.mark.filterwarnings("ignore")


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def _entry_point(entry):
    """A function of the entry point's tensors that returns all that it writes, and a maker of those tensors."""
    values, function, buffers = entry.arguments(), entry.function, entry.buffers
    keys = [key for key, value in values.items() if torch.is_tensor(value)]

    def call(*tensors):
        given = dict(zip(keys, tensors, strict=True))
        written = {key: given[key].clone() for key in buffers}
        result = function(**values | given | written)
        return (*written.values(), *([] if result is None else [result]))

    return call, lambda seed: [entry.arguments(seed=seed)[key] for key in keys]


def _seeded(function, make):
    def make_from(seed):
        torch.manual_seed(seed)
        return list(make())

    return function, make_from


_ENTRY_POINTS = collect("ENTRY_POINTS", "compat")
_LAYERS, _OTHERS = merged("LAYERS", "compat"), merged("OTHER_CALLS", "compat")
CALLS = {
    **{entry.name: _entry_point(entry) for entry in _ENTRY_POINTS if entry.traces},
    **{name: _seeded(*entry) for name, entry in (_LAYERS | _OTHERS).items()},
}
TRACERS = {
    "make_fx": lambda function, tensors: make_fx(function)(*tensors),
    "make_fx-symbolic": lambda function, tensors: make_fx(function, tracing_mode="symbolic")(*tensors),
    "make_fx-pre_dispatch": lambda function, tensors: make_fx(function, pre_dispatch=True)(*tensors),
    "jit.trace": lambda function, tensors: torch.jit.trace(function, tuple(tensors)),
    "export": lambda function, tensors: torch.export.export(function, tuple(tensors)).module(),
    "compile": lambda function, tensors: torch.compile(function, backend="aot_eager", fullgraph=True),
}
each_call = pytest.mark.parametrize(("function", "make"), CALLS.values(), ids=CALLS)


def _traced(tracer, function, tensors):
    torch.compiler.reset()
    module = Function(function)
    return TRACERS[tracer](module if tracer != "make_fx-symbolic" else lambda *args: module(*args), tensors)


@each_call
@quick_on("tracer", TRACERS)
def test_a_graph_is_right_on_other_inputs(tracer, function, make):
    reads_a_size = any(function is CALLS[name][0] for name in collect("READS_A_SIZE", "compat"))
    if reads_a_size and tracer in ("make_fx", "make_fx-pre_dispatch"):
        pytest.skip("on real tensors, make_fx takes all sizes for constants")
    assert_same_outputs(_traced(tracer, function, make(0))(*make(1)), function(*make(1)))


@pytest.mark.parametrize("name", _LAYERS)
@quick_on("tracer", ["jit.trace", "make_fx", "export", "compile"])
def test_a_graph_keeps_the_gradient(tracer, name):
    function, make = CALLS[name]

    def gradient(call):
        first, *others = make(1)
        return torch.autograd.grad(call(first.requires_grad_(), *others).square().sum(), first)[0]

    first, *others = make(0)
    assert_close(gradient(_traced(tracer, function, [first.requires_grad_(), *others])), gradient(function))


@slow
@each_call
def test_fake_tensors(function, make):
    want, tensors = tree_leaves(function(*make(0))), make(0)
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        got = tree_leaves(function(*map(mode.from_tensor, tensors)))
    for fake, real in zip(got, want, strict=True):
        assert (fake.dtype, fake.dim()) == (real.dtype, real.dim())
        assert all(size == real.size(dim) for dim, size in enumerate(fake.shape) if isinstance(size, int))


@each_call
def test_a_dispatch_mode_changes_nothing(function, make):
    tensors = make(0)
    with OperatorCalls():
        got = function(*tensors)
    assert_same_outputs(got, function(*tensors))


@each_call
def test_lazily_negated_inputs(function, make):
    negated = [torch._neg_view(-tensor) if tensor.is_floating_point() else tensor for tensor in make(0)]
    assert_same_outputs(function(*negated), function(*make(0)))


@every([entry for entry in _ENTRY_POINTS if entry.buffers])
def test_lazily_negated_buffers(case):
    want, got = case.arguments(), case.arguments()
    got |= {key: torch._neg_view(-got[key]) for key in case.buffers}
    case.function(**want)
    case.function(**got)
    assert_same_outputs([got[key] for key in case.buffers], [want[key] for key in case.buffers])


@every([entry for entry in _ENTRY_POINTS if entry.buffers])
def test_a_buffer_may_share_memory_with_an_input(case):
    values = case.arguments()
    floats = [key for key, value in values.items() if torch.is_tensor(value) and value.is_floating_point()]
    for written, read in itertools.product(case.buffers, floats):
        if written not in floats or read in case.buffers:
            continue
        memory = torch.zeros(max(values[written].numel(), values[read].numel()))
        shared = {key: memory[: values[key].numel()].view(values[key].shape) for key in (written, read)}
        shared[read].copy_(values[read])
        apart = case.arguments() | {key: tensor.clone() for key, tensor in shared.items()}
        case.function(**apart)
        case.function(**case.arguments() | shared)
        assert_close(shared[written], apart[written], f"{written} on {read}")


@pytest.mark.parametrize("name", _LAYERS | _OTHERS)
def test_mmengine_counts_a_models_complexity(name):
    function, make = CALLS[name]
    model = torch.nn.Sequential(Function(lambda tensors: tree_leaves(function(*tensors))[0].float().flatten()[:1]))
    model.append(torch.nn.Linear(1, 7, bias=False))
    counts = get_model_complexity_info(model, inputs=(make(0),), show_table=False, show_arch=False)
    assert counts["params"] == 7 <= counts["flops"]


@each_call
def test_the_torchscript_exporter_gets_a_rule_or_a_clear_refusal(function, make):
    file = io.BytesIO()
    try:
        torch.onnx.export(Function(function), tuple(make(0)), file, dynamo=False)
    except RuntimeError as error:
        assert "Call torch.onnx.export with dynamo=True" in str(error)
    else:
        nodes = b"mmcv", b"RoiAlign", b"GridSample", b"Gather", b"Scatter", b"LeakyRelu", b"Where"
        assert any(node in file.getvalue() for node in nodes)


@pytest.mark.parametrize(
    "name", [name for name in _LAYERS | _OTHERS if not name.startswith("mmcv") and "cuda" not in name]
)
def test_symbolic_trace(name):
    function, make = CALLS[name]
    assert_same_outputs(torch.fx.symbolic_trace(function)(*make(1)), function(*make(1)))
