"""torchvision's own operators and models, with and without our kernels behind them."""

import warnings

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torchvision import ops
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from visops.compat.torchvision import install, uninstall

from ..contract.cases import assert_close, random_rois
from ..tiers import quick_on, slow

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")

DEFORMABLE = {f"deform_conv2d{part}_inclusive": 1 for part in ("", "_backward_input", "_backward_weight")}


@pytest.fixture(autouse=True)
def _uninstalled_afterwards():
    yield
    uninstall()


def _align(features, rois):
    return ops.roi_align(features, rois, (3, 2), 0.3, 2, True)


def _align_adaptively(features, rois):
    return ops.roi_align(features, rois, (2, 3))


def _pool(features, rois):
    return ops.roi_pool(features, rois, (3, 2), 0.7)


def _deform(features, offset, weight):
    return ops.deform_conv2d(features, offset, weight, None, (2, 1), (1, 0), (1, 2))


def _modulate(features, offset, weight, bias, mask):
    return ops.deform_conv2d(features, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask)


def _suppress(features, rois):
    return ops.nms(rois[:, 1:], features.flatten()[: rois.shape[0]], 0.2)


def _boxes():
    return [random_rois(30, 2, 11, 13)]


def _convolution(count):
    shapes = [(2, 24, 6, 11), (4, 3, 3, 2), (4,), (2, 12, 6, 11)]
    return lambda: [torch.randn(shape, requires_grad=True) for shape in shapes[:count]]


# Each function, what makes its other arguments, and the calls that must reach visops.
CASES = {
    _align: (_boxes, {"roi_align": 1, "roi_align_backward": 1}),
    _align_adaptively: (_boxes, {"roi_align": 1, "roi_align_backward": 1}),
    _pool: (_boxes, {"roi_pool": 1, "roi_pool_backward": 1}),
    _deform: (_convolution(2), DEFORMABLE),
    _modulate: (_convolution(4), DEFORMABLE),
    _suppress: (_boxes, {"nms": 1}),
}
each_function = pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__.strip("_"))


def _inputs(function, dtype=torch.float32, layout=torch.contiguous_format):
    features = torch.randn(2, 6, 11, 13).contiguous(memory_format=layout).requires_grad_()
    return [
        tensor.detach().to(dtype).requires_grad_(tensor.requires_grad) for tensor in (features, *CASES[function][0]())
    ]


def _results(function, inputs, between=lambda: None):
    output = function(*inputs)
    between()
    if not output.requires_grad:
        return [output]
    grad = torch.arange(output.numel()).view(output.shape).cos().to(output.dtype)
    return [output, *torch.autograd.grad(output, [tensor for tensor in inputs if tensor.requires_grad], grad)]


def _assert_same(got, want):
    for left, right in zip(got, want, strict=True):
        assert left.dtype == right.dtype and left.is_contiguous()
        assert_close(left, right)


@each_function
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"])
@quick_on("dtype", [torch.float32, torch.float64])
def test_the_same_numbers_come_from_our_kernels(function, layout, dtype, calls):
    inputs = _inputs(function, dtype, layout)
    want = _results(function, inputs)
    assert not calls
    install()
    _assert_same(_results(function, inputs), want)
    assert calls == CASES[function][1]


@each_function
@pytest.mark.parametrize("tracer", ["script", "trace", "compile", "autocast"])
def test_a_program_that_was_made_earlier_gains_too(function, tracer, calls):
    inputs = _inputs(function)
    program = {
        "script": lambda: torch.jit.script(function),
        "trace": lambda: torch.jit.trace(function, inputs),
        "compile": lambda: torch.compile(function, backend="aot_eager"),
        "autocast": lambda: torch.autocast("cpu")(function),
    }[tracer]()
    want = _results(program, inputs)
    install()
    _assert_same(_results(program, inputs), want)
    assert calls == CASES[function][1]


@each_function
def test_a_trace_names_only_torchvision(function):
    install()
    inputs = _inputs(function)
    program = torch.jit.trace(function, inputs)
    assert "visops::" not in str(program.graph)
    others = _inputs(function)
    _assert_same(_results(program, others), _results(function, others))


@each_function
@pytest.mark.parametrize(("first", "then"), [(install, uninstall), (uninstall, install)])
def test_either_library_continues_the_others_forward_pass(function, first, then):
    inputs = _inputs(function)
    want = _results(function, inputs)
    first()
    _assert_same(_results(function, inputs, between=then), want)


def test_installing_twice_is_quiet_and_undone_at_once(calls, capfd):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for action in (install, install, uninstall, uninstall, install):
            action()
    _suppress(*_inputs(_suppress))
    uninstall()
    _suppress(*_inputs(_suppress))
    assert calls == {"nms": 1} and not capfd.readouterr().err


def test_what_we_do_not_cover_stays_torchvisions(calls):
    features, rois = _inputs(_align)
    quantised = [torch.quantize_per_tensor(t.detach()[:1].abs(), 0.1, 0, torch.quint8) for t in (features, rois * 0)]

    def others():
        yield ops.ps_roi_align(features, rois, 1)
        yield ops.nms(rois[:, 1:], rois[:, 1], -1.0)
        yield ops.roi_align(features[:, :1], rois[:1], 1, sampling_ratio=1025)
        yield ops.roi_align(*quantised, 2).dequantize()

    want = list(others())
    install()
    torch.testing.assert_close(list(others()), want, rtol=0, atol=0)
    assert _align(features.to("meta"), rois.to("meta")).shape == (30, 6, 3, 2)
    with FakeTensorMode() as mode:
        assert _align(mode.from_tensor(features), mode.from_tensor(rois)).shape == (30, 6, 3, 2)
    assert not calls


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.nms(torch.rand(3, 5), torch.rand(3), 0.5),
        lambda: ops.nms(torch.rand(3, 4), torch.rand(3).double(), 0.5),
        lambda: ops.roi_align(torch.rand(1, 1, 4, 4), torch.zeros(1, 5).double(), 2),
        lambda: ops.deform_conv2d(torch.rand(1, 2, 5, 5), torch.rand(1, 18, 4, 4), torch.rand(2, 2, 3, 3)),
    ],
)
def test_errors_stay_torchvisions(call):
    with pytest.raises(RuntimeError) as before:
        call()
    install()
    with pytest.raises(RuntimeError) as after:
        call()
    assert str(after.value).partition("\n")[0] == str(before.value).partition("\n")[0]


def test_a_box_on_a_missing_image_raises_where_torchvision_reads_astray():
    install()
    with pytest.raises(IndexError, match="row 0 of rois"):
        _align(torch.rand(1, 1, 4, 4), torch.tensor([[5.0, 0, 0, 2, 2]]))


@slow
def test_a_scripted_detector(calls):
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    model = MaskRCNN(backbone, 2, 96, 128, rpn_post_nms_top_n_test=20, box_detections_per_img=5).double().eval()
    scripted, images = torch.jit.script(model), [torch.rand(3, 96, 128).double()]
    with torch.no_grad():
        _, want = scripted(images)
        install()
        _, got = scripted(images)
    assert len(want[0]["boxes"]) and calls["nms"] >= 2 and calls["roi_align"] >= 2
    torch.testing.assert_close(got, want)
