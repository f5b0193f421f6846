"""Valid arguments for each function of ``mmcv._ext``."""

import inspect

import torch

from visops.compat.mmcv._extension import implemented

from ..contract.cases import random_rois

EXTENSION = implemented()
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
    values |= {"sampling_locations": torch.rand(1, 4, 2, 2, 2, 2), "grad_sampling_loc": torch.randn(1, 4, 2, 2, 2, 2)}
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
    values = {"boxes": random_rois(6, 1, 9, 9)[:, 1:].float(), "scores": torch.rand(6), "dets": torch.rand(6, 5)}
    return values | {"iou_threshold": 0.3, "sigma": 0.5, "min_score": 0.0, "method": 1, "offset": 0}


def arguments(name, device="cpu", seed=0, **changes):
    makers = {"roi": _pooling, "masked": _masked, "conv": _deformable, "attn": _attention, "tin": _shift}
    makers |= {"focal": _focal, "nms": _soft}
    torch.manual_seed(seed)
    values = next(make for word, make in makers.items() if word in name)(name) | changes
    wanted = {key: values[key] for key in inspect.signature(EXTENSION[name]).parameters}
    return {key: value.to(device) if torch.is_tensor(value) else value for key, value in wanted.items()}


def buffers(name):
    return " ".join(BUFFERS[name]).split()
