"""Every name in `compat` under PyTorch's tracers and modes, and on tensors whose memory is not what it seems."""

import io
import itertools

import pytest
import torch
from mmcv import ops
from mmengine.analysis import get_model_complexity_info
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves

from visops.compat import prroi, torchvision, upsnet

from ..contract.cases import assert_close, random_rois
from ..contract.families.ms_deform_attn import attention_inputs
from ..contract.programs import OperatorCalls, assert_same_outputs
from .entry_points import BUFFERS, EXTENSION, arguments, buffers

pytestmark = pytest.mark.filterwarnings("ignore")


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def _entry_point(name, **changes):
    """A function of the entry point's tensors that returns all that it writes, and a maker of those tensors."""
    values = arguments(name, **changes)
    keys = [key for key, value in values.items() if torch.is_tensor(value)]

    def call(*tensors):
        given = dict(zip(keys, tensors, strict=True))
        written = {key: given[key].clone() for key in (buffers(name) if name in BUFFERS else ())}
        result = EXTENSION[name](**values | given | written)
        return (*written.values(), *([] if result is None else [result]))

    return call, lambda seed: [arguments(name, seed=seed, **changes)[key] for key in keys]


def _seeded(function, make):
    def make_from(seed):
        torch.manual_seed(seed)
        return list(make())

    return function, make_from


def _pooling():
    return torch.randn(2, 3, 9, 11), random_rois(4, 2, 9, 11).float()


def _detections():
    return random_rois(20, 1, 9, 9)[:, 1:].float(), torch.rand(20), torch.randint(2, (20,))


def _deformable():
    return torch.randn(2, 2, 5, 6), torch.randn(2, 8, 4, 5), torch.randn(3, 2, 2, 2), torch.rand(2, 4, 4, 5)


def _attention():
    inputs = attention_inputs([(3, 4), (2, 2)], 1, 5, 2, 4, 2).values()
    return [tensor.float() if tensor.is_floating_point() else tensor for tensor in inputs]


def _upsnet_extension(features, rois):
    output, grad = features.new_zeros(4, 3, 2, 2), torch.ones_like(features)
    upsnet.roi_align_cuda.roi_align_forward(2, 2, 2, 1.0, features, rois, output)
    upsnet.roi_align_cuda.roi_align_backward(2, 2, 2, 1.0, output, rois, grad)
    return output, grad


class Pyramid(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = torchvision.MultiScaleRoIAlign(["a", "b"], 2, 2, canonical_scale=4, canonical_level=1)
        # It reads its scales from the first maps that it sees.
        self(*_pooling())

    def forward(self, features, rois):
        return self.pool({"a": features, "b": features[:, :, ::2, ::2]}, [rois[:2, 1:], rois[2:, 1:]], [(9, 11)] * 2)


_ATTENTION = ops.multi_scale_deform_attn
_PLAIN = (1, 1), (0, 0), (1, 1), 1, 1
_LAYERS = {
    "mmcv.RoIAlign": (ops.RoIAlign(3), _pooling),
    "mmcv.RoIAlign-max": (ops.RoIAlign(3, pool_mode="max"), _pooling),
    "mmcv.RoIPool": (ops.RoIPool(3), _pooling),
    "mmcv.PrRoIPool": (ops.PrRoIPool(3), _pooling),
    "mmcv.tin_shift": (ops.TINShift(), lambda: (torch.randn(1, 4, 2, 3), torch.randint(-2, 3, (1, 2)).int())),
    "mmcv.masked_conv2d": (
        lambda x, mask, weight, bias: ops.masked_conv2d(x, mask, weight, bias, 1),
        lambda: (torch.randn(1, 2, 4, 5), torch.rand(1, 4, 5) < 0.5, torch.randn(3, 2, 3, 3), torch.randn(3)),
    ),
    "mmcv.deform_conv2d": (
        lambda x, offset, weight, _: ops.deform_conv2d(x, offset, weight, *_PLAIN, False, 2),
        _deformable,
    ),
    "mmcv.modulated": (
        lambda x, offset, w, mask: ops.modulated_deform_conv2d(x, offset, mask, w, None, *_PLAIN),
        _deformable,
    ),
    "mmcv.focal_loss": (ops.SigmoidFocalLoss(2.0, 0.25), lambda: (torch.randn(6, 3), torch.randint(4, (6,)))),
    "mmcv.attention": (lambda *tensors: _ATTENTION.MultiScaleDeformableAttnFunction.apply(*tensors, 1), _attention),
    "upsnet.RoIAlign": (upsnet.RoIAlign(2, 2, 1.0), _pooling),
    "prroi.PrRoIPool2D": (prroi.PrRoIPool2D(2, 2, 1.0), _pooling),
    "torchvision.RoIAlign": (torchvision.RoIAlign(2, 1.0, 2), _pooling),
    "torchvision.RoIPool": (torchvision.RoIPool(2, 1.0), _pooling),
    "torchvision.MultiScaleRoIAlign": (Pyramid(), _pooling),
    "torchvision.deform_conv2d": (lambda x, o, w, mask: torchvision.deform_conv2d(x, o, w, mask=mask), _deformable),
}
_OTHERS = {
    "mmcv.nms": (lambda boxes, scores, _: ops.nms(boxes, scores, 0.3), _detections),
    "mmcv.soft_nms": (lambda boxes, scores, _: ops.soft_nms(boxes, scores, min_score=0.2), _detections),
    "mmcv.batched_nms": (lambda *tensors: ops.batched_nms(*tensors, {"iou_threshold": 0.3}), _detections),
    "mmcv.attention-cpu": (lambda v, s, _, *p: _ATTENTION.multi_scale_deformable_attn_pytorch(v, s, *p), _attention),
    "upsnet.roi_align_cuda": (_upsnet_extension, _pooling),
    "torchvision.nms": (lambda boxes, scores, _: torchvision.nms(boxes, scores, 0.3), _detections),
    "torchvision.batched_nms": (lambda b, s, labels: torchvision.batched_nms(b, s, labels, 0.3), _detections),
}
CALLS = {
    **{name: _entry_point(name) for name in [*BUFFERS, "nms", "ms_deform_attn_forward"]},
    **{f"{name}-avg": _entry_point(name, pool_mode=1) for name in ("roi_align_forward", "roi_align_backward")},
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
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_graph_is_right_on_other_inputs(tracer, function, make):
    if function is CALLS["mmcv.soft_nms"][0] and tracer in ("make_fx", "make_fx-pre_dispatch"):
        pytest.skip("mmcv's wrapper reads a size, and on real tensors make_fx takes all sizes for constants")
    assert_same_outputs(_traced(tracer, function, make(0))(*make(1)), function(*make(1)))


@pytest.mark.parametrize("name", _LAYERS)
@pytest.mark.parametrize("tracer", ["make_fx", "jit.trace", "export", "compile"])
def test_a_graph_keeps_the_gradient(tracer, name):
    function, make = CALLS[name]

    def gradient(call):
        first, *others = make(1)
        return torch.autograd.grad(call(first.requires_grad_(), *others).square().sum(), first)[0]

    first, *others = make(0)
    assert_close(gradient(_traced(tracer, function, [first.requires_grad_(), *others])), gradient(function))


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


@pytest.mark.parametrize("name", BUFFERS)
def test_lazily_negated_buffers(name):
    want, got = arguments(name), arguments(name)
    got |= {key: torch._neg_view(-got[key]) for key in buffers(name)}
    EXTENSION[name](**want)
    EXTENSION[name](**got)
    assert_same_outputs([got[key] for key in buffers(name)], [want[key] for key in buffers(name)])


@pytest.mark.parametrize("name", BUFFERS)
def test_a_buffer_may_share_memory_with_an_input(name):
    values = arguments(name)
    floats = [key for key, value in values.items() if torch.is_tensor(value) and value.is_floating_point()]
    for written, read in itertools.product(buffers(name), floats):
        if written not in floats or read in buffers(name):
            continue
        memory = torch.zeros(max(values[written].numel(), values[read].numel()))
        shared = {key: memory[: values[key].numel()].view(values[key].shape) for key in (written, read)}
        shared[read].copy_(values[read])
        apart = arguments(name) | {key: tensor.clone() for key, tensor in shared.items()}
        EXTENSION[name](**apart)
        EXTENSION[name](**arguments(name) | shared)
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
        assert any(node in file.getvalue() for node in (b"mmcv", b"RoiAlign", b"GridSample", b"Gather", b"Scatter"))


def test_nms_match_refuses_to_become_a_constant():
    boxes, scores, _ = _detections()
    for tracer in ("make_fx", "jit.trace"):
        with pytest.raises(NotImplementedError, match="nms_match"):
            _traced(tracer, lambda dets: ops.nms_match(dets, 0.3)[0], [torch.cat([boxes, scores[:, None]], dim=1)])


@pytest.mark.parametrize(
    "name", [name for name in _LAYERS | _OTHERS if not name.startswith("mmcv") and "cuda" not in name]
)
def test_symbolic_trace(name):
    function, make = CALLS[name]
    assert_same_outputs(torch.fx.symbolic_trace(function)(*make(1)), function(*make(1)))
