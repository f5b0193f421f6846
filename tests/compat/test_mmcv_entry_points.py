"""The entry points' contract with a caller's buffers, which mmcv's wrappers hide by zeroing them."""

import inspect

import pytest
import torch

import visops
from visops.compat.mmcv._extension import contents, implemented_and_missing

from ..contract.cases import assert_close, random_rois, recorded

EXTENSION = contents()
# Each entry point's buffers: those that it overwrites, and those that it adds to.
BUFFERS = {
    "roi_align_forward": ("output argmax_y argmax_x", ""),
    "roi_align_backward": ("", "grad_input"),
    "roi_pool_forward": ("output argmax", ""),
    "roi_pool_backward": ("", "grad_input"),
    "prroi_pool_forward": ("output", ""),
    "prroi_pool_backward": ("", "grad_input"),
    "prroi_pool_coor_backward": ("", "grad_rois"),
    "tin_shift_forward": ("output", ""),
    "tin_shift_backward": ("grad_input", ""),
    "masked_im2col_forward": ("col", ""),
    "masked_col2im_forward": ("im", ""),
    "softnms": ("dets", ""),
    "sigmoid_focal_loss_forward": ("output", ""),
    "sigmoid_focal_loss_backward": ("grad_input", ""),
    "deform_conv_forward": ("output", ""),
    "deform_conv_backward_input": ("gradOffset", "gradInput"),
    "deform_conv_backward_parameters": ("", "gradWeight"),
    "modulated_deform_conv_forward": ("output", ""),
    "modulated_deform_conv_backward": ("grad_offset grad_mask", "grad_input grad_weight grad_bias"),
    "ms_deform_attn_backward": ("", "grad_value grad_sampling_loc grad_attn_weight"),
}


def _like(tensor, *names):
    return {name: torch.randn_like(tensor) for name in names}


def _pooling(name):
    values = {"rois": random_rois(5, 2, 6, 7).float(), "argmax": torch.randint(-1, 42, (5, 3, 2, 4), dtype=torch.int32)}
    values |= _like(torch.empty(2, 3, 6, 7), "input", "grad_input") | _like(values["rois"], "grad_rois")
    values |= _like(torch.empty(5, 3, 2, 4), "output", "grad_output", "argmax_y", "argmax_x")
    values |= {"aligned_height": 2, "aligned_width": 4, "pooled_height": 2, "pooled_width": 4, "spatial_scale": 1}
    return values | {"sampling_ratio": 2, "pool_mode": 0, "aligned": True}


def _masked(name):
    rows, columns = torch.ones(3, 4).nonzero().T
    values = {"im": torch.randn(1, 2, 3, 4), "col": torch.randn(6 if "im2col" in name else 2, 12)}
    values |= {"mask_h_idx": rows, "mask_w_idx": columns, "kernel_h": 1, "kernel_w": 3, "pad_h": 0, "pad_w": 1}
    return values | {"height": 3, "width": 4, "channels": 2}


def _deformable(name):
    values = _like(torch.empty(2, 4, 5, 6), "input", "gradInput", "grad_input")
    values |= _like(torch.empty(3, 4, 3, 2), "weight", "gradWeight", "grad_weight")
    values |= _like(torch.empty(2, 12, 5, 3), "offset", "gradOffset", "grad_offset")
    values |= _like(torch.empty(2, 6, 5, 3), "mask", "grad_mask") | _like(torch.empty(3), "bias", "grad_bias")
    values |= _like(torch.empty(2, 3, 5, 3), "output", "gradOutput", "grad_output")
    values |= _like(torch.empty(0), "columns", "ones") | {"scale": 1, "im2col_step": 2, "with_bias": True}
    values |= {"kH": 3, "kW": 2, "dH": 1, "dW": 2, "padH": 1, "padW": 0, "dilationH": 1, "dilationW": 1}
    values |= {"kernel_h": 3, "kernel_w": 2, "stride_h": 1, "stride_w": 2, "pad_h": 1, "pad_w": 0}
    return values | {"dilation_h": 1, "dilation_w": 1, "group": 1, "deformable_group": 1}


def _attention(name):
    values = _like(torch.empty(1, 8, 2, 3), "value", "grad_value") | {"grad_output": torch.randn(1, 4, 6)}
    values |= {"sampling_locations": torch.rand(1, 4, 2, 2, 2, 2), "grad_sampling_loc": torch.empty(1, 4, 2, 2, 2, 2)}
    values |= _like(torch.empty(1, 4, 2, 2, 2), "attention_weights", "grad_attn_weight") | {"im2col_step": 1}
    return values | {
        "value_spatial_shapes": torch.tensor([[2, 3], [1, 2]]),
        "value_level_start_index": torch.tensor([0, 6]),
    }


def _shift(name):
    return _like(torch.empty(1, 3, 4, 5), "input", "output", "grad_output", "grad_input") | {
        "shift": torch.tensor([[1, -2]], dtype=torch.int32)
    }


def _focal(name):
    values = _like(torch.empty(4, 3), "input", "output", "grad_input")
    return values | {"target": torch.arange(4), "weight": torch.rand(3), "gamma": 2, "alpha": 0.25}


def _soft(name):
    values = {"boxes": random_rois(6, 1, 9, 9)[:, 1:].float(), "scores": torch.rand(6), "dets": torch.empty(6, 5)}
    return values | {"iou_threshold": 0.3, "sigma": 0.5, "min_score": 0.0, "method": 1, "offset": 0}


def arguments(name, device="cpu", **changes):
    makers = {"roi": _pooling, "masked": _masked, "conv": _deformable, "attn": _attention, "tin": _shift}
    makers |= {"focal": _focal, "softnms": _soft}
    torch.manual_seed(0)
    values = next(make for word, make in makers.items() if word in name)(name) | changes
    wanted = {key: values[key] for key in inspect.signature(EXTENSION[name]).parameters}
    return {key: value.to(device) if torch.is_tensor(value) else value for key, value in wanted.items()}


def buffers(name):
    return " ".join(BUFFERS[name]).split()


def test_every_entry_point_with_a_buffer_is_listed():
    returning = {"nms", "nms_match", "ms_deform_attn_forward", "get_compiler_version", "get_compiling_cuda_version"}
    assert set(implemented_and_missing()[0]) == BUFFERS.keys() | returning


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "strided"])
@pytest.mark.parametrize(
    ("name", "changes"), [(name, {}) for name in BUFFERS] + [("roi_align_backward", {"pool_mode": 1})]
)
def test_buffers_are_overwritten_or_added_to(name, changes, layout, backend, device):
    zeroed, filled = arguments(name, device, **changes), arguments(name, device, **changes)
    for key in buffers(name):
        zeroed[key].zero_()
        if layout == "strided":
            filled[key] = torch.stack([filled[key]] * 2, dim=-1)[..., 0]
        elif layout == "channels_last" and filled[key].dim() == 4:
            filled[key] = filled[key].contiguous(memory_format=torch.channels_last)
        filled[key].fill_(3)
    with visops.backend("reference"):
        EXTENSION[name](**zeroed)
    EXTENSION[name](**filled)
    for key in buffers(name):
        assert zeroed[key].any()
        assert_close(filled[key], zeroed[key] + (3 if key in BUFFERS[name][1].split() else 0), key)


@pytest.mark.parametrize(("name", "key"), [(name, key) for name in BUFFERS for key in buffers(name)])
def test_a_wrong_buffer_raises(name, key):
    values = arguments(name)
    buffer = values[key]
    # The map's size is read from grad_input, so it is its channels that can be wrong.
    with pytest.raises(ValueError, match="must have shape"):
        EXTENSION[name](**values | {key: torch.cat([buffer] * 2, dim=min(1, buffer.dim() - 1))})
    with pytest.raises(TypeError, match=r"must be torch\.\w+, got torch\.\w+"):
        EXTENSION[name](**values | {key: buffer.double()})
    with pytest.raises(TypeError, match="must be a tensor, got NoneType"):
        EXTENSION[name](**values | {key: None})


@pytest.mark.parametrize(
    ("name", "changes", "error", "message"),
    [
        ("roi_align_forward", {"pool_mode": 2}, ValueError, "pool_mode must be 0"),
        ("roi_align_forward", {"rois": torch.full((5, 5), 2.0)}, IndexError, "row 0 of rois"),
        ("roi_align_backward", {"rois": torch.full((5, 5), -1.0)}, IndexError, "row 0 of rois"),
        ("roi_align_backward", {"aligned_width": 3}, ValueError, "grad_output must have shape"),
        ("roi_pool_backward", {"argmax": torch.full((5, 3, 2, 4), 42, dtype=torch.int32)}, IndexError, "got 42"),
        ("prroi_pool_coor_backward", {"rois": torch.full((5, 5), 2.0)}, IndexError, "row 0 of rois"),
        ("tin_shift_forward", {"shift": torch.zeros(2, 2, dtype=torch.int32)}, ValueError, "shift must have shape"),
        ("masked_im2col_forward", {"mask_w_idx": torch.full((12,), -1)}, IndexError, "mask_w_idx .* got -1"),
        ("masked_im2col_forward", {"mask_w_idx": torch.zeros(12)}, TypeError, "must be int64"),
        ("masked_col2im_forward", {"mask_w_idx": torch.full((12,), 4)}, IndexError, "mask_w_idx .* got 4"),
        ("masked_col2im_forward", {"mask_w_idx": torch.arange(3)}, ValueError, "mask_w_idx must have shape"),
        ("softnms", {"method": 3}, ValueError, "method must be 0"),
        ("sigmoid_focal_loss_forward", {"target": torch.full((4,), 4)}, IndexError, "got 4"),
        ("deform_conv_forward", {"kW": 3}, ValueError, "weight must have shape"),
    ],
)
def test_a_bad_argument_raises(name, changes, error, message):
    with pytest.raises(error, match=message):
        EXTENSION[name](**arguments(name, **changes))


def test_roi_pool_gives_mmcvs_argmax():
    cases = [case for case in recorded("roi_pool").values() if "argmax" in case]
    assert cases
    for case in cases:
        output, argmax = torch.empty_like(case["output"]), torch.empty_like(case["argmax"])
        settings = *case["output_size"], case["spatial_scale"]
        EXTENSION["roi_pool_forward"](case["input"], case["rois"], output, argmax, *settings)
        assert torch.equal(argmax, case["argmax"])


def test_roi_align_gives_the_winners_coordinates():
    output, argmax_y, argmax_x = torch.empty(3, 2, 1, 1, 1)
    rois = torch.tensor([[0.0, 0, 0, 4, 2], [0, 1, 1, 1, 1]])
    ramp = torch.arange(16.0).view(1, 1, 4, 4)
    EXTENSION["roi_align_forward"](ramp, rois, output, argmax_y, argmax_x, 1, 1, 1.0, 0, 0, True)
    assert [tensor.flatten().tolist() for tensor in (output, argmax_y, argmax_x)] == [[7, 0], [1, -1], [3, -1]]


def test_im2col_gives_mmcvs_matrix():
    cases = [case for case in recorded("masked_conv2d").values() if "col" in case]
    assert cases
    for case in cases:
        col, (rows, columns) = torch.empty_like(case["col"]), (case["mask"][0] > 0).nonzero().T
        settings = *case["weight"].shape[2:], *case["padding"]
        EXTENSION["masked_im2col_forward"](case["features"], rows, columns, col, *settings)
        assert torch.equal(col, case["col"])


def test_col2im_leaves_other_positions_alone():
    im = torch.full((1, 1, 2, 2), 7.0)
    EXTENSION["masked_col2im_forward"](torch.ones(1, 1), torch.tensor([1]), torch.tensor([0]), im, 2, 2, 1)
    assert im.flatten().tolist() == [7, 7, 1, 7]


def test_scale_multiplies_the_weights_gradient():
    name = "deform_conv_backward_parameters"
    once, scaled = (arguments(name, scale=scale, gradWeight=torch.zeros(3, 4, 3, 2)) for scale in (1, -0.5))
    EXTENSION[name](**once)
    EXTENSION[name](**scaled)
    assert torch.equal(scaled["gradWeight"], once["gradWeight"] * -0.5)
