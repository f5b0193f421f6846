"""visops.compat.torchvision beside the real thing."""

import inspect
import pickle
from math import inf, nan

import pytest
import torch
from torchvision import ops as theirs
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import visops
from visops.compat import torchvision as ours

from .. import processes
from ..contract.cases import TOLERANCE, assert_close, random_rois
from ..tiers import slow


def assert_same(call, *tensors):
    """`call(library, *tensors)` gives the same result in both libraries, and the same gradients."""
    results = []
    for library in (ours, theirs):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        output = call(library, *leaves)
        assert output.is_contiguous()
        grad = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output.dtype)
        results.append([output, *torch.autograd.grad(output, leaves, grad)])
    for got, want in zip(*results, strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want)


def corners(count, height, width):
    return random_rois(count, 1, height, width)[:, 1:].float()


@pytest.mark.parametrize("name", sorted({*ours.__all__, "MultiScaleRoIAlign"} - {"install", "uninstall"}))
def test_signatures(name):
    def parameters(library):
        return [(p.name, p.default, p.kind) for p in inspect.signature(getattr(library, name)).parameters.values()]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "make",
    [
        lambda library: lambda *args: library.roi_align(*args, 3),
        lambda library: lambda *args: library.roi_pool(*args, 3),
        lambda library: library.RoIAlign((2, 3), 0.5, 2, aligned=True),
        lambda library: library.RoIPool((2, 3), 0.5),
    ],
)
def test_poolings(make, layout):
    features, rois = torch.randn(2, 5, 11, 13).contiguous(memory_format=layout), random_rois(9, 2, 11, 13).float()
    per_image = [corners(3, 11, 13), corners(4, 11, 13)]
    assert_same(lambda library, x: make(library)(x, rois), features)
    assert_same(lambda library, x: make(library)(x, per_image), features)
    for given in (features, features.bfloat16()):
        with torch.autocast("cpu"):
            pooled = make(ours)(given, rois)
        assert pooled.dtype == given.dtype
        assert_close(pooled, make(theirs)(given.float(), rois))


def test_modules_print_alike():
    for make in (lambda library: library.RoIAlign(7, 0.25, 2), lambda library: library.RoIPool((2, 3), 0.5)):
        assert repr(make(ours)) == repr(make(theirs))


@pytest.mark.parametrize("count", [0, 1, 300])
def test_nms(count):
    boxes, scores, classes = corners(count, 90, 90) + 99, torch.rand(count), torch.randint(3, (count,))
    assert torch.equal(ours.nms(boxes, scores, 0.3), theirs.nms(boxes, scores, 0.3))
    assert torch.equal(ours.batched_nms(boxes, scores, classes, 0.3), theirs.batched_nms(boxes, scores, classes, 0.3))


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("tenths", range(11))
def test_an_overlap_equal_to_the_threshold(tenths, dtype):
    boxes, scores = torch.tensor([[0, 0, 10, 1], [0, 0, tenths, 1]], dtype=dtype), torch.tensor([2, 1], dtype=dtype)
    assert torch.equal(ours.nms(boxes, scores, tenths / 10), theirs.nms(boxes, scores, tenths / 10))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_deform_conv2d(layout):
    features, weight = torch.randn(2, 6, 7, 8).contiguous(memory_format=layout), torch.randn(4, 3, 3, 2)
    offset, mask, bias = torch.randn(2, 36, 4, 6), torch.rand(2, 18, 4, 6), torch.randn(4)

    def modulated(library, features, offset, weight, bias, mask):
        return library.deform_conv2d(features, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask)

    assert_same(modulated, features, offset, weight, bias, mask)
    for given in (features, features.bfloat16()):
        with torch.autocast("cpu"):
            output = modulated(ours, given, offset.bfloat16(), weight, bias, mask)
        assert output.dtype == given.dtype
        assert_close(output, modulated(theirs, given.float(), offset.bfloat16().float(), weight, bias, mask))
    assert_same(lambda library, *args: library.deform_conv2d(*args), features, torch.randn(2, 12, 5, 7), weight)
    with pytest.raises(ValueError, match="offset must have shape"):
        ours.deform_conv2d(features, torch.randn(2, 5, 5, 7), weight)


@pytest.mark.parametrize("reach", [0, 3], ids=["zero", "whole_pixels"])
def test_deform_conv2d_on_the_maps_edges(reach, backend, device):
    """Every deformable layer starts at zero offsets, where a padded tap lies at exactly -1."""
    offset = torch.randint(-reach, reach + 1, (1, 18, 4, 5)).float()
    tensors = torch.randn(1, 2, 4, 5), offset, torch.randn(3, 2, 3, 3), torch.rand(1, 9, 4, 5)

    def convolve(library, *tensors):
        features, offset, weight, mask = (tensor.to(device if library is ours else "cpu") for tensor in tensors)
        return library.deform_conv2d(features, offset, weight, padding=1, mask=mask).cpu()

    assert_same(convolve, *tensors)


@pytest.mark.parametrize(("y", "output", "slopes"), [(-1, 0, [3, 0]), (nan, nan, [0, nan]), (inf, 0, [0, 0])])
def test_deform_conv2d_differs_from_mmcvs_operator(y, output, slopes, backend, device):
    """Programs that were exported through this name hold mmcv's operator, which must keep its results."""
    pixel, one = torch.full((1, 1, 1, 1), 3.0, device=device), torch.ones(1, 1, 1, 1, device=device)
    offset = torch.tensor([y, 0.0], device=device).view(1, 2, 1, 1).requires_grad_()
    got = ours.deform_conv2d(pixel, offset, one)
    assert_close(got.flatten(), [output])
    assert_close(torch.autograd.grad(got, offset)[0].flatten(), slopes)
    stored = torch.ops.visops.deform_conv2d(pixel, offset, None, one, None, (0, 0), (1, 1), (1, 1), 1, 1)
    assert not stored.any() and not torch.autograd.grad(stored, offset)[0].any()


@slow
@pytest.mark.parametrize("name", ["roi_align", "roi_pool"])
def test_a_float64_scale_is_not_rounded(name):
    features, rois = torch.randn(2, 3, 30, 40, dtype=torch.float64), random_rois(20, 2, 30, 40, 0.1)
    got, want = (getattr(library, name)(features, rois, 3, 0.1) for library in (ours, theirs))
    assert_close(got, want, tolerance=1e-13)


def test_nms_takes_what_torchvision_takes():
    boxes, scores = corners(30, 20, 20), torch.rand(30)
    assert torch.equal(ours.nms(boxes, scores, torch.tensor(0.3)), theirs.nms(boxes, scores, torch.tensor(0.3)))
    kept = ours.batched_nms(torch.empty(0, 4), None, None, None)
    assert (kept.shape, kept.dtype) == ((0,), torch.int64)


@pytest.mark.parametrize("names", [["a", "b", "c"], ["b"], ["a", "c"]])
def test_multiscale_roi_align(names):
    # Sides of 16 and 32 lie on the borders between levels, and the last box has a negative area.
    special = torch.tensor([[0.0, 0, 16, 16], [8, 8, 40, 40], [5, 5, 5, 5], [30, 10, 10, 30]])
    boxes = [corners(20, 60, 90), special]
    levels = [torch.randn(2, 5, 64 // stride, 96 // stride) for stride in (4, 8, 16)]

    def pool(library, *levels):
        layer = library.MultiScaleRoIAlign(names, (2, 3), 2, canonical_scale=32)
        pooled = layer(dict(zip("abc", levels, strict=True)), boxes, [(60, 90), (50, 70)])
        return pooled + 0 * sum(level.sum() for level in levels)

    assert_same(pool, *levels)


@slow
def test_multiscale_roi_align_on_the_mixed_levels_of_autocast():
    levels = {name: torch.randn(1, 3, side, side) for name, side in zip("abc", (32, 16, 8), strict=True)}
    levels |= {name: levels[name].bfloat16() for name in "bc"}
    layers = [library.MultiScaleRoIAlign(list("abc"), 2, 2, canonical_scale=64) for library in (ours, theirs)]
    boxes = [corners(30, 128, 128)]
    with torch.autocast("cpu"):
        got, want = (layer(levels, boxes, [(128, 128)]) for layer in layers)
    assert got.dtype == want.dtype
    assert_close(got, want, tolerance=TOLERANCE[torch.bfloat16])


def test_multiscale_roi_align_pickles_and_prints_alike():
    layer = pickle.loads(pickle.dumps(ours.MultiScaleRoIAlign(["0"], 7, 2)))
    assert type(layer) is ours.MultiScaleRoIAlign
    assert repr(layer) == repr(theirs.MultiScaleRoIAlign(["0"], 7, 2))


@slow
def test_mask_rcnn_takes_the_pooler():
    image, mask = torch.rand(3, 128, 160), torch.zeros(1, 128, 160, dtype=torch.uint8)
    mask[:, 20:100, 30:140] = 1
    target = {"boxes": torch.tensor([[30.0, 20, 140, 100]]), "labels": torch.tensor([1]), "masks": mask}
    results = []
    for library in (ours, theirs):
        torch.manual_seed(0)
        model = MaskRCNN(
            resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d),
            num_classes=2,
            min_size=128,
            rpn_post_nms_top_n_test=30,
            box_batch_size_per_image=16,
            box_detections_per_img=3,
            box_roi_pool=library.MultiScaleRoIAlign(list("0123"), 7, 2, canonical_scale=64),
            mask_roi_pool=library.MultiScaleRoIAlign(list("0123"), 14, 2, canonical_scale=64),
        )
        losses = model([image], [target])
        sum(losses.values()).backward()
        with torch.no_grad():
            found = model.eval()([image])[0]
        assert len(found["boxes"]) == 3
        results.append([*losses.values(), *(p.grad for p in model.backbone.fpn.parameters()), *found.values()])
    for got, want in zip(*results, strict=True):
        assert_close(got, want, tolerance=1e-3)


@slow
def test_the_functions_need_no_torchvision():
    code = "import sys; sys.modules['torchvision'] = None; from visops.compat.torchvision import *; print(nms.__name__)"
    assert processes.script(code) == "nms\n"


@pytest.mark.parametrize("settings", [(), ((2, 1), 1, (1, 2), 2, False)], ids=["defaults", "others"])
def test_the_deformable_layer(settings):
    layers = {}
    for library in (ours, theirs):
        torch.manual_seed(0)
        layers[library] = library.DeformConv2d(4, 6, (3, 2), *settings)
    assert repr(layers[ours]) == repr(layers[theirs])
    torch.testing.assert_close(layers[ours].state_dict(), layers[theirs].state_dict())
    size = (4, 9) if settings else (5, 8)
    tensors = torch.randn(2, 4, 7, 9), torch.randn(2, 12, *size), torch.rand(2, 6, *size)
    assert_same(lambda library, *args: layers[library](*args), *tensors)


def test_every_other_name_is_torchvisions():
    forwarded = {*theirs.__all__, "boxes", "misc"} - {*ours.__all__, "MultiScaleRoIAlign"}
    assert "box_iou" in forwarded and all(getattr(ours, name) is getattr(theirs, name) for name in forwarded)
    assert not hasattr(ours, "no_such_operator")


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("batched_nms", (torch.rand(3, 4), torch.rand(3), torch.arange(3), 0.5)),
        ("roi_align", (torch.rand(1, 1, 4, 4), torch.zeros(1, 5), 2, 1.0, -1, True)),
        ("roi_align", (torch.rand(1, 1, 4, 4), torch.zeros(1, 5), 2, 1.0, -1, False)),
        ("deform_conv2d", (torch.rand(1, 1, 3, 3), torch.rand(1, 18, 1, 1), torch.rand(2, 1, 3, 3), torch.rand(2))),
        ("deform_conv2d", (torch.rand(1, 1, 3, 3), torch.rand(1, 18, 1, 1), torch.rand(2, 1, 3, 3), None)),
    ],
)
def test_torchvisions_arguments_to_our_own_names_point_here(name, args):
    with pytest.raises((TypeError, ValueError), match=rf"visops\.compat\.torchvision\.{name}"):
        getattr(visops, name)(*args)
    assert torch.allclose(getattr(ours, name)(*args), getattr(theirs, name)(*args), atol=1e-5)
