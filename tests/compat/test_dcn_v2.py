"""visops.compat.dcn_v2, beside torchvision's deformable convolution."""

import pickle

import pytest
import torch
from torch import nn
from torchvision.ops import deform_conv2d

from visops.compat.dcn_v2 import DCN, DCNv2, dcn_v2_conv

from ..contract.cases import assert_close


def _centernet_block():
    return nn.ModuleDict({"conv": DCN(4, 6, kernel_size=(3, 3), stride=1, padding=1, dilation=1, deformable_groups=2)})


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_centernet_state_dict_loads_and_trains(layout, calls):
    shapes = {
        "weight": (6, 4, 3, 3),
        "bias": (6,),
        "conv_offset_mask.weight": (54, 4, 3, 3),
        "conv_offset_mask.bias": (54,),
    }
    stored = {f"conv.{name}": (0.2 * torch.randn(shape)).requires_grad_() for name, shape in shapes.items()}
    block, input = _centernet_block(), torch.randn(2, 4, 7, 9).contiguous(memory_format=layout).requires_grad_()
    block.load_state_dict(stored)
    assert list(block.state_dict()) == list(stored)

    weight, bias, *predictor = stored.values()
    predicted = nn.functional.conv2d(input, *predictor, padding=1)
    want = deform_conv2d(input, predicted[:, :36], weight, bias, padding=1, mask=predicted[:, 36:].sigmoid())
    block = pickle.loads(pickle.dumps(block))
    got = block["conv"](input)
    assert got.is_contiguous()
    assert_close(got, want)
    gradients = torch.autograd.grad(got.square().sum(), [input, *block.parameters()])
    for left, right in zip(gradients, torch.autograd.grad(want.square().sum(), [input, *stored.values()]), strict=True):
        assert_close(left, right)
    assert calls == {"deform_conv2d": 1, "deform_conv2d_backward_input": 1, "deform_conv2d_backward_weight": 1}


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_new_layer_is_half_an_ordinary_convolution(dilation):
    layer, input = DCN(4, 6, 3, 2, 1, dilation), torch.randn(2, 4, 9, 8)
    assert not layer.bias.any() and 0 < layer.weight.abs().max() <= 1 / 6
    assert_close(layer(input), nn.functional.conv2d(input, layer.weight, None, 2, 1, dilation) / 2)


def test_the_function_and_the_layer_take_offsets():
    layer = DCNv2(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2)
    tensors = torch.randn(2, 4, 7, 9), torch.randn(2, 24, 4, 7), torch.rand(2, 12, 4, 7)
    want = deform_conv2d(*tensors[:2], layer.weight, layer.bias, (2, 1), (1, 0), (1, 2), tensors[2])
    assert_close(layer(*tensors), want)
    assert_close(dcn_v2_conv(*tensors, layer.weight, layer.bias, (2, 1), (1, 0), (1, 2), 2), want)
