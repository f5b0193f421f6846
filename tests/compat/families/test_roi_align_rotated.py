import io

import onnx
import pytest
import torch
from mmcv import ops

import visops

from ...contract.cases import assert_close
from ...contract.shapes import turned
from ..entry_points import EntryPoint, map_and_rois, pooling_arguments


def _arguments():
    values = pooling_arguments()
    values |= {"rois": turned(values["rois"]), "features": values["input"]}
    return values | {"clockwise": True, "num_samples": 2, "num_orientations": 3}


def _map_and_rois():
    features, rois = map_and_rois()
    return features, turned(rois)


ENTRY_POINTS = [
    EntryPoint("roi_align_rotated_forward", _arguments, "output"),
    EntryPoint("roi_align_rotated_backward", _arguments, adds_to="grad_input"),
    EntryPoint("riroi_align_rotated_forward", _arguments, "output"),
    EntryPoint("riroi_align_rotated_backward", _arguments, adds_to="grad_input"),
]
SETTINGS = {"RoIAlignRotated": ((2, 3), 1.0, 2), "RiRoIAlignRotated": ((2, 3), 1.0, 2, 3)}
LAYERS = {f"mmcv.{name}": (getattr(ops, name)(*settings), _map_and_rois) for name, settings in SETTINGS.items()}


@pytest.mark.parametrize("name", SETTINGS)
def test_half_precision_channels_last_features_with_float32_boxes(name):
    (features, rois), layers = _map_and_rois(), [getattr(library, name)(*SETTINGS[name]) for library in (ops, visops)]
    features = features.to(torch.bfloat16, memory_format=torch.channels_last).requires_grad_()
    outputs = [layer(features, rois) for layer in layers]
    assert repr(layers[0]) == repr(layers[1]) and outputs[0].is_contiguous()
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(output.sum(), features)[0] for output in outputs))


def test_a_backward_pass_when_only_the_boxes_want_a_gradient():
    features, rois = _map_and_rois()
    LAYERS["mmcv.RiRoIAlignRotated"][0](features, rois.requires_grad_()).sum().backward()
    assert rois.grad is None


@pytest.mark.filterwarnings("ignore")
def test_mmcv_s_onnx_node_gets_the_width():
    torch.onnx.export(LAYERS["mmcv.RoIAlignRotated"][0], _map_and_rois(), file := io.BytesIO(), dynamo=False)
    (node,) = onnx.load_from_string(file.getvalue()).graph.node
    assert [attribute.i for attribute in node.attribute if attribute.name.startswith("output_")] == [2, 3]
