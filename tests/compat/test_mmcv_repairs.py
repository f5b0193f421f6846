"""The faults of mmcv's Python wrappers, repaired. test_mmcv_releases.py runs this file on other copies of mmcv."""

import copy
import importlib
import io
import os
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from torch.nn import functional

import visops
from visops.compat.mmcv import install

from ..contract.cases import assert_close, random_rois
from ..contract.families.ms_deform_attn import attention_inputs
from ..processes import one_rank
from ..tiers import slow

PACKAGE = os.environ.get("MMCV_UNDER_TEST", "mmcv")
if not PACKAGE.endswith("mmcv"):
    install(PACKAGE)
ops = importlib.import_module(f"{PACKAGE}.ops")
attention = importlib.import_module(f"{PACKAGE}.ops.multi_scale_deform_attn")

pytestmark = [slow, pytest.mark.filterwarnings("ignore")]
has_prroi_pool = pytest.mark.skipif(not hasattr(ops, "PrRoIPool"), reason="mmcv has it from 1.6.1")
half_dtypes = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def with_gradients(function, *tensors, parameters=()):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    output = function(*leaves)
    grad = torch.arange(output.numel()).cos().view(output.shape).to(output.dtype)
    return output, *torch.autograd.grad(output, [*leaves, *parameters], grad)


def assert_same(got, want):
    for left, right in zip(got, want, strict=True):
        assert left.dtype == right.dtype and right.any()
        assert_close(left, right)


@has_prroi_pool
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_prroi_pool_differentiates_strided_inputs(dtype):
    features = torch.randn(2, 5, 9, 11, dtype=dtype).contiguous(memory_format=torch.channels_last)
    wide = functional.pad(random_rois(6, 2, 9, 11), (1, 1)).to(dtype)
    want = with_gradients(lambda x, r: visops.prroi_pool(x, r[:, 1:6], 3), features, wide)
    assert_same(with_gradients(lambda x, r: ops.PrRoIPool(3)(x, r[:, 1:6]), features, wide), want)
    assert_same(with_gradients(lambda x, r: ops.prroi_pool(x, r[:, 1:6], (3, 3)), features, wide), want)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": 3, "padding": 1, "stride": 2},
        {"kernel_size": 3, "padding": 2, "dilation": 2, "bias": False},
        {"kernel_size": 2, "groups": 2},
        {"kernel_size": (1, 3), "padding": (0, 1)},
    ],
    ids=str,
)
def test_masked_convolution_is_the_dense_one_where_selected(settings):
    layer, features = ops.MaskedConv2d(8, 4, **settings), torch.randn(2, 8, 7, 24)
    mask, parameters = torch.rand(2, *layer(features).shape[2:]) < 0.5, list(layer.parameters())
    want = with_gradients(lambda x: layer(x) * mask[:, None], features, parameters=parameters)
    assert_same(with_gradients(lambda x: layer(x, mask), features, parameters=parameters), want)


def test_the_masked_function_has_gradients_and_a_stride():
    tensors, mask = (torch.randn(1, 3, 8, 8), torch.randn(4, 3, 3, 3), torch.randn(4)), torch.rand(1, 4, 4) < 0.5
    want = with_gradients(lambda x, w, b: functional.conv2d(x, w, b, 2, 1) * mask, *tensors)
    assert_same(with_gradients(lambda x, w, b: ops.masked_conv2d(x, mask, w, b, 1, 2), *tensors), want)


FAR = [[3400, 3400, 3500, 3500], [3402, 3400, 3502, 3500], [100, 100, 200, 200], [3400, 3400, 3500, 3500]]


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "nms", "iou_threshold": 0.5},
        {"iou_thr": 0.5, "split_thr": 2},
        {"type": "soft_nms", "iou_thr": 0.5, "method": "naive"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("boxes", "dtype", "labels", "kept"),
    [
        (FAR, torch.float16, [18, 18, 18, 19], [0, 2, 3]),
        ([[0, 0, 10, 10], [-11, -11, -1, -1]], torch.float32, [0, 1], [0, 1]),
    ],
    ids=["half", "negative"],
)
def test_batched_nms_keeps_classes_apart(boxes, dtype, labels, kept, settings):
    boxes, scores = torch.tensor(boxes, dtype=dtype), torch.linspace(0.9, 0.6, len(boxes), dtype=dtype)
    dets, indices = ops.batched_nms(boxes, scores, torch.tensor(labels), settings)
    assert indices.tolist() == kept
    assert torch.equal(dets, torch.cat([boxes, scores[:, None]], dim=1)[kept])


@half_dtypes
def test_max_roi_align_keeps_its_winners_exactly(dtype):
    features, rois = torch.randn(1, 3, 20, 600).to(dtype), random_rois(9, 1, 20, 600).float()
    want = with_gradients(lambda x: visops.roi_align(x, rois, 3, 1.0, 2, "max"), features)
    assert_same(with_gradients(lambda x: ops.RoIAlign(3, 1.0, 2, "max")(x, rois), features), want)
    assert_same(with_gradients(lambda x: ops.roi_align(x, rois, 3, 1.0, 2, "max"), features), want)


@half_dtypes
def test_the_focal_loss_sums_in_float32(dtype):
    logits, background = torch.full((4000, 8), 4.0, dtype=dtype), torch.full((4000,), 8)
    want = with_gradients(lambda x: visops.sigmoid_focal_loss(x, background), logits)
    assert want[0].item() == 23.25
    assert_same(with_gradients(lambda x: ops.SigmoidFocalLoss(2.0, 0.25)(x, background), logits), want)
    assert_same(with_gradients(lambda x: ops.sigmoid_focal_loss(x, background), logits), want)


def test_attention_never_narrows_its_locations():
    value = (torch.arange(200) == 150).bfloat16().view(1, 200, 1, 1)
    shapes, weights = torch.tensor([[1, 200]]), torch.ones(1, 1, 1, 1, 1)
    locations = torch.tensor([150.5 / 200, 0.5]).view(1, 1, 1, 1, 1, 2)
    function = attention.MultiScaleDeformableAttnFunction.apply
    assert function(value, shapes, torch.tensor([0]), locations, weights, 64).item() == 1
    assert attention.multi_scale_deformable_attn_pytorch(value, shapes, locations, weights).item() == 1


def test_the_attention_function_has_our_gradients():
    value, shapes, starts, *points = attention_inputs([(3, 4), (2, 2)], 3, 5, 2, 4, 2).values()
    function = attention.MultiScaleDeformableAttnFunction.apply
    want = with_gradients(lambda v, *p: visops.ms_deform_attn(v, shapes, starts, *p), value, *points)
    assert_same(with_gradients(lambda v, *p: function(v, shapes, starts, *p, 2), value, *points), want)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_attention_layer_reaches_our_kernel_on_the_cpu(dtype, entered):
    layer = ops.MultiScaleDeformableAttention(8, 2, 1, 2, dropout=0).to(dtype)
    ours = visops.MultiScaleDeformableAttention(8, 2, 1, 2, dropout=0).to(dtype)
    ours.load_state_dict(layer.state_dict())
    query = torch.randn(5, 1, 8).to(dtype)
    arguments = {"value": torch.randn(400, 1, 8).to(dtype), "reference_points": torch.rand(1, 5, 1, 2).to(dtype)}
    arguments |= {"spatial_shapes": torch.tensor([[2, 200]]), "level_start_index": torch.tensor([0])}
    got = with_gradients(lambda query: layer(query, **arguments), query)
    assert entered == {"ms_deform_attn", "ms_deform_attn_backward"}
    assert_same(got, with_gradients(lambda query: ours(query, **arguments), query))


@pytest.mark.parametrize("batch", [48, 33])
def test_deformable_convolution_takes_any_batch(batch):
    layer, features = ops.DeformConv2d(2, 3, 3, padding=1), torch.randn(batch, 2, 4, 5)
    offset = torch.zeros(batch, 18, 4, 5)
    want = with_gradients(lambda x: functional.conv2d(x, layer.weight, padding=1), features, parameters=[layer.weight])
    assert_same(with_gradients(lambda x: layer(x, offset), features, parameters=[layer.weight]), want)
    assert_close(ops.deform_conv2d(features, offset, layer.weight, 1, 1), want[0])


@half_dtypes
def test_a_modulated_layers_bias_under_autocast(dtype):
    layer = ops.ModulatedDeformConv2dPack(1, 1, 1)
    layer.weight.data.fill_(2)
    layer.bias.data.fill_(1)
    with torch.autocast("cpu", dtype):
        output = layer(torch.ones(1, 1, 1, 1))
    output.backward()
    assert (output.item(), layer.bias.grad.item(), layer.weight.grad.item()) == (2, 1, 0.5)


def test_numpy_settings():
    features = torch.randn(1, 1, 5, 5)
    for padding in (np.int64(1), 1):
        layer = ops.DeformConv2dPack(1, 1, 3, padding=padding)
        assert_close(layer(features), functional.conv2d(features, layer.weight, padding=1))


def test_deprecated_keywords_work_under_mmcvs_names():
    features, rois = torch.randn(1, 2, 5, 5), torch.tensor([[0.0, 0, 0, 4, 4], [0, 0, 1, 4, 4]])
    assert_close(ops.RoIAlign(out_size=2, sample_num=1)(features, rois), visops.roi_align(features, rois, 2, 1, 1))
    assert ops.nms(rois[:, 1:], torch.tensor([1.0, 2]), iou_thr=0.5)[1].tolist() == [1]
    assert ops.DeformConv2dPack(2, 2, 3, deformable_groups=2).deform_groups == 2
    layer, query = ops.MultiScaleDeformableAttention(8, 2, 1, 2, dropout=0), torch.randn(4, 1, 8)
    arguments = {"reference_points": torch.rand(1, 4, 1, 2), "spatial_shapes": torch.tensor([[2, 2]])}
    assert_close(layer(query, residual=query + 1, **arguments), layer(query, **arguments) + 1)


def test_classes_stay_mmcvs_own():
    layer = ops.MaskedConv2d(1, 1, 3)
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert (type(twin), type(twin).__module__) == (ops.MaskedConv2d, f"{PACKAGE}.ops.masked_conv")
    assert pickle.loads(pickle.dumps(ops.batched_nms)) is ops.batched_nms


def _exported_by_torchscript(module, arguments, opset):
    file = io.BytesIO()
    torch.onnx.export(module, arguments, file, dynamo=False, opset_version=opset)
    session = onnxruntime.InferenceSession(file.getvalue())
    feed = {entry.name: tensor.numpy() for entry, tensor in zip(session.get_inputs(), arguments, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])


@pytest.mark.parametrize("opset", [11, 16, 20])
@pytest.mark.parametrize("aligned", [False, True])
def test_roi_aligns_own_onnx_rule(aligned, opset):
    layer = ops.RoIAlign((2, 3), 0.5, 2, aligned=aligned)
    arguments = torch.randn(2, 3, 9, 11), torch.tensor([[1.0, 2, 1, 15, 12], [0, 4, 0, 20, 9]])
    assert_close(_exported_by_torchscript(layer, arguments, opset), layer(*arguments))


@pytest.mark.parametrize("layer", [ops.RoIAlign(2, pool_mode="max"), ops.RoIPool(2)], ids=["roi_align", "roi_pool"])
def test_an_onnx_rule_for_another_function_is_refused(layer):
    with pytest.raises(RuntimeError, match=r"roi_(align|pool): .* dynamo=True"):
        _exported_by_torchscript(layer, (torch.randn(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 3, 3]])), 11)


def test_batched_nms_exports_where_mmcv_has_a_rule():
    class Detections(torch.nn.Module):
        def forward(self, boxes, scores, labels):
            return ops.batched_nms(boxes, scores, labels, {"type": "nms", "iou_threshold": 0.5})[0]

    boxes = torch.tensor([[0.0, 0, 10, 10], [-11, -11, -1, -1], [1, 0, 10, 10]])
    arguments = boxes, torch.tensor([0.9, 0.8, 0.7]), torch.tensor([0, 1, 0])
    if hasattr(importlib.import_module(f"{PACKAGE}.ops.nms").NMSop, "symbolic"):
        pytest.importorskip(f"{PACKAGE}.onnx", reason="the rule needs it, and in 1.3 it needs an old PyTorch")
        assert_close(_exported_by_torchscript(Detections(), arguments, 11), Detections()(*arguments))
    else:
        with pytest.raises(RuntimeError, match=r"nms: .* dynamo=True"):
            _exported_by_torchscript(Detections(), arguments, 11)


@pytest.mark.parametrize("name", ["CARAFE", "CARAFENaive"])
def test_carafe_trains_on_the_cpu_with_masks_of_another_dtype(name):
    tensors = torch.randn(2, 4, 3, 5), torch.randn(2, 9, 6, 10).bfloat16()
    want = with_gradients(lambda x, masks: visops.carafe(x, masks.float(), 3, 1, 2), *tensors)
    assert_same(with_gradients(getattr(ops, name)(3, 1, 2), *tensors), want)


def test_deformable_pooling_trains_under_autocast():
    layer, rois = ops.ModulatedDeformRoIPoolPack(2, 3, 8), random_rois(4, 2, 9, 11).float()
    with torch.autocast("cpu"):
        results = with_gradients(
            lambda x: layer(x, rois), torch.randn(2, 3, 9, 11), parameters=[layer.offset_fc[4].weight]
        )
    assert all(result.dtype == torch.float32 and result.any() for result in results)


def test_the_softmax_focal_loss_scales_rows_and_does_not_saturate():
    logits = torch.tensor([[0, 200.0], [0, 0], [0, 0]], requires_grad=True)
    losses = ops.SoftmaxFocalLoss(0, 1, reduction="none")(logits, torch.tensor([0, 0, 0]))
    losses.backward(torch.tensor([0, 1.0, 0]))
    assert losses[0] == 200 and logits.grad.tolist() == [[0, 0], [-0.5, 0.5], [0, 0]]


@pytest.mark.parametrize("settings", [{}, {"affine": False}, {"track_running_stats": False}], ids=str)
def test_sync_batch_norm_trains_on_rows(settings):
    with one_rank():
        layer, plain, rows = ops.SyncBatchNorm(3, **settings), torch.nn.BatchNorm1d(3, **settings), torch.randn(5, 3)
        layer.load_state_dict(plain.state_dict())
        assert_same(with_gradients(layer, rows), with_gradients(plain, rows))


def test_simple_roi_align_keeps_the_order_of_its_boxes():
    features = torch.arange(3.0).view(3, 1, 1, 1).expand(3, 1, 8, 8)
    rois = torch.tensor([[image, 2.0, 2, 6, 6] for image in (2, 0, 1, 0)])
    assert ops.SimpleRoIAlign(1, 1)(features, rois).flatten().tolist() == [2, 0, 1, 0]


def test_corner_pooling_runs_our_kernel_and_still_takes_integers(entered):
    features = torch.randn(2, 3, 4, 5)
    assert_same(with_gradients(ops.CornerPool("bottom"), features), with_gradients(lambda x: x.cummax(2)[0], features))
    assert torch.equal(ops.CornerPool("right")(features.long()), features.long().cummax(3)[0])
    assert entered == {"corner_pool", "corner_pool_backward"}


def test_upfirdn2d_keeps_the_arguments_of_its_release(entered):
    features, filter = torch.randn(2, 3, 4, 5), torch.randn(3, 4)
    theirs = ops.upfirdn2d.__wrapped__
    assert_same(*(with_gradients(lambda x, f=f: f(x, filter, 2, 1, (2, 1)), features) for f in (ops.upfirdn2d, theirs)))
    assert entered == {"upfirdn2d"} and pickle.loads(pickle.dumps(ops.upfirdn2d)) is ops.upfirdn2d


@pytest.mark.skipif(not hasattr(ops, "bias_act"), reason="mmcv has them from 2.0")
def test_the_stylegan_3_functions(entered):
    assert ops.upfirdn2d(torch.ones(1, 1, 2, 2), torch.ones(2), gain=-1).item() == -4
    assert with_gradients(lambda x: ops.bias_act(input=x, clamp=1), torch.tensor([0.5, 5]))[1].tolist() == [1, 0]
    features, filter = torch.randn(2, 3, 6, 7), torch.rand(4)
    with torch.autocast("cpu"):
        got = ops.filtered_lrelu(features, filter, filter, up=2, down=2, padding=3)
    assert_same([got], [ops.filtered_lrelu.__wrapped__(features, filter, filter, up=2, down=2, padding=3)])


def test_the_fused_leaky_relu_takes_a_negative_slope():
    layer = ops.FusedBiasLeakyReLU(1, negative_slope=-0.5, scale=1)
    assert [result.item() for result in with_gradients(layer, torch.tensor([[-1.0]]))] == [0.5, -0.5]
    assert hasattr(ops.fused_bias_leakyrelu, "__wrapped__")
