import pytest
import torch

from visops.compat import prroi, upsnet

from ..contract.cases import assert_close, recorded

RAMP = torch.arange(16.0).view(1, 1, 4, 4)


def test_upsnets_worked_answer():
    rois = torch.tensor([[0.0, 0, 0, 4, 4]])
    assert upsnet.RoIAlignFunction(2, 2, 1.0)(RAMP, rois).flatten().tolist() == [5, 6.75, 12, 13.75]
    assert upsnet.RoIAlignFunction(1, 1, 1.0, sampling_ratio=1)(RAMP, rois).item() == 10


@pytest.mark.parametrize("layer", [upsnet.RoIAlignFunction, upsnet.RoIAlign])
def test_upsnets_recorded_vectors(layer):
    case = recorded("roi_align")["avg_upsnet_defaults"]
    features = case["input"].contiguous(memory_format=torch.channels_last).requires_grad_()
    output = layer(*case["output_size"], case["spatial_scale"])(features, case["rois"])
    output.backward(case["grad_output"])
    assert output.is_contiguous()
    assert_close(output, case["output"])
    assert_close(features.grad, case["grad_input"])


def test_upsnets_extension_overwrites_and_adds():
    case = recorded("roi_align")["avg_upsnet_defaults"]
    settings = *case["output_size"], 2, case["spatial_scale"]
    output, grad_input = torch.ones_like(case["output"]), torch.ones_like(case["input"])
    assert upsnet.roi_align_cuda.roi_align_forward(*settings, case["input"], case["rois"], output) == 1
    assert upsnet.roi_align_cuda.roi_align_backward(*settings, case["grad_output"], case["rois"], grad_input) == 1
    assert_close(output, case["output"])
    assert_close(grad_input, case["grad_input"] + 1)


def test_upsnet_rounds_the_image_index():
    features = torch.arange(4.0).view(4, 1, 1, 1).expand(4, 1, 3, 3)
    rois = torch.tensor([[image, 0, 0, 2, 2] for image in (-0.4, 0.49, 0.5, 0.99, 1.4, 2.5)])
    assert upsnet.RoIAlign(1, 1, 1.0)(features, rois).flatten().tolist() == [0, 0, 1, 1, 1, 3]


def test_upsnet_refuses_boxes_without_an_image():
    with pytest.raises(ValueError, match=r"rois must have shape \(K, 5\), got \(1, 4\)"):
        upsnet.RoIAlign(2, 2, 1.0)(RAMP, torch.zeros(1, 4))


@pytest.mark.parametrize("name", recorded("prroi_pool"))
def test_pytrackings_layer_gives_the_recorded_vectors(name):
    case = recorded("prroi_pool")[name]
    features, rois = case["features"].requires_grad_(), case["rois"].requires_grad_()
    with torch.autocast("cpu"):
        output = prroi.PrRoIPool2D(*case["output_size"], case["spatial_scale"])(features, rois)
    output.backward(case["grad_output"])
    assert output.dtype == torch.float32
    for got, key in ((output, "output"), (features.grad, "grad_features"), (rois.grad, "grad_rois")):
        assert_close(got, case[key], key)


def test_pytrackings_function():
    output = prroi.prroi_pool2d(RAMP, torch.tensor([[0.0, 0, 0, 6, 6]]), 2, 1, 0.5)
    assert_close(output.flatten(), [4.5, 10.5])
