"""The entry points' contract with a caller's buffers, which mmcv's wrappers hide by zeroing them."""

import pytest
import torch

import visops

from ..contract.cases import assert_close, recorded
from .entry_points import BUFFERS, EXTENSION, arguments, buffers


def test_every_entry_point_with_a_buffer_is_listed():
    returning = {"nms", "nms_match", "ms_deform_attn_forward", "get_compiler_version", "get_compiling_cuda_version"}
    assert EXTENSION.keys() == BUFFERS.keys() | returning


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
