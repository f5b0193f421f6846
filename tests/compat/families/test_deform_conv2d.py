import pytest
import torch
from mmcv import ops

import visops
from visops.compat import torchvision

from ...contract.cases import assert_close, recorded
from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(2, 4, 5, 6), "input", "gradInput", "grad_input")
    values |= noise_like(torch.empty(3, 4, 3, 2), "weight", "gradWeight", "grad_weight")
    values |= noise_like(torch.empty(2, 12, 5, 3), "offset", "gradOffset", "grad_offset")
    values |= noise_like(torch.empty(2, 6, 5, 3), "mask", "grad_mask") | noise_like(torch.empty(3), "bias", "grad_bias")
    values |= noise_like(torch.empty(2, 3, 5, 3), "output", "gradOutput", "grad_output")
    values |= noise_like(torch.empty(0), "columns", "ones") | {"scale": 1, "im2col_step": 2, "with_bias": True}
    values |= {"kH": 3, "kW": 2, "dH": 1, "dW": 2, "padH": 1, "padW": 0, "dilationH": 1, "dilationW": 1}
    values |= {"kernel_h": 3, "kernel_w": 2, "stride_h": 1, "stride_w": 2, "pad_h": 1, "pad_w": 0}
    return values | {"dilation_h": 1, "dilation_w": 1, "group": 1, "deformable_group": 1}


def _oversized():
    values = _arguments() | noise_like(torch.empty(2, 12, 6, 7), "offset", "grad_offset")
    return values | noise_like(torch.empty(2, 6, 6, 7), "mask", "grad_mask")


def _operands():
    return torch.randn(2, 2, 5, 6), torch.randn(2, 8, 4, 5), torch.randn(3, 2, 2, 2), torch.rand(2, 4, 4, 5)


_WEIGHT_GRADIENT = EntryPoint("deform_conv_backward_parameters", _arguments, adds_to="gradWeight")
_TOO_FEW = {"mask": torch.ones(2, 6, 7, 2)}, ValueError, r"mask must have shape \(2, 6, 5, 3\)"
_WRONG_KERNEL = {"kW": 3}, ValueError, "weight must have shape"
ENTRY_POINTS = [
    EntryPoint("deform_conv_forward", _arguments, "output", refusals=[_WRONG_KERNEL]),
    EntryPoint("deform_conv_backward_input", _arguments, "gradOffset", "gradInput"),
    _WEIGHT_GRADIENT,
    EntryPoint("modulated_deform_conv_forward", _arguments, "output"),
    EntryPoint(
        "modulated_deform_conv_backward", _arguments, "grad_offset grad_mask", "grad_input grad_weight grad_bias"
    ),
    EntryPoint("modulated_deform_conv_forward-oversized", _oversized, "output", refusals=[_TOO_FEW]),
    EntryPoint(
        "modulated_deform_conv_backward-oversized",
        _oversized,
        "grad_offset grad_mask",
        "grad_input grad_weight grad_bias",
        [_TOO_FEW],
    ),
]
_PLAIN = (1, 1), (0, 0), (1, 1), 1, 1
LAYERS = {
    "mmcv.deform_conv2d": (lambda x, o, w, _: ops.deform_conv2d(x, o, w, *_PLAIN, False, 2), _operands),
    "mmcv.modulated": (lambda x, o, w, mask: ops.modulated_deform_conv2d(x, o, mask, w, None, *_PLAIN), _operands),
    "torchvision.deform_conv2d": (lambda x, o, w, mask: torchvision.deform_conv2d(x, o, w, mask=mask), _operands),
}


def test_scale_multiplies_the_weights_gradient():
    once, scaled = (_WEIGHT_GRADIENT.arguments(scale=scale, gradWeight=torch.zeros(3, 4, 3, 2)) for scale in (1, -0.5))
    _WEIGHT_GRADIENT.function(**once)
    _WEIGHT_GRADIENT.function(**scaled)
    assert torch.equal(scaled["gradWeight"], once["gradWeight"] * -0.5)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"])
@pytest.mark.parametrize("name", recorded("modulated_deform_conv2d_oversized"))
def test_oversized_offsets_are_read_as_mmcv_reads_them(name, layout):
    case = recorded("modulated_deform_conv2d_oversized")[name]
    leaves = {
        key: case[key].requires_grad_()
        for key in ("input", "offset", "mask", "weight", "bias")
        if case[key] is not None
    }
    tensors = [leaves[key].contiguous(memory_format=layout) for key in ("input", "offset", "mask", "weight")]
    arguments = (
        *tensors,
        case["bias"],
        *(case[key] for key in ("stride", "padding", "dilation", "groups", "deform_groups")),
    )
    output = ops.modulated_deform_conv2d(*arguments)
    output.backward(case["grad_output"])
    assert_close(output, case["output"])
    for key, leaf in leaves.items():
        assert_close(leaf.grad, case[f"grad_{key}"], key)
    with pytest.raises(ValueError, match="must have shape"):
        visops.modulated_deform_conv2d(*arguments)


def test_each_image_reads_its_own_first_values():
    mask = torch.arange(18.0).view(2, 1, 3, 3)
    output = ops.modulated_deform_conv2d(torch.ones(2, 1, 2, 2), torch.zeros(2, 2, 3, 3), mask, torch.ones(1, 1, 1, 1))
    assert output.flatten().tolist() == [0, 1, 2, 3, 9, 10, 11, 12]
