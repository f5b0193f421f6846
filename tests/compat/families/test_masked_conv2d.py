import torch
from mmcv import ops

from ...contract.cases import recorded
from ..entry_points import EXTENSION, EntryPoint


def _arguments(col_rows):
    rows, columns = torch.ones(3, 4).nonzero().T
    values = {"im": torch.randn(1, 2, 3, 4), "col": torch.randn(col_rows, 12)}
    values |= {"mask_h_idx": rows, "mask_w_idx": columns, "kernel_h": 1, "kernel_w": 3, "pad_h": 0, "pad_w": 1}
    return values | {"height": 3, "width": 4, "channels": 2}


_GATHER_REFUSALS = [
    ({"mask_w_idx": torch.full((12,), -1)}, IndexError, "mask_w_idx .* got -1"),
    ({"mask_w_idx": torch.zeros(12)}, TypeError, "must be int64"),
]
_SCATTER_REFUSALS = [
    ({"mask_w_idx": torch.full((12,), 4)}, IndexError, "mask_w_idx .* got 4"),
    ({"mask_w_idx": torch.arange(3)}, ValueError, "mask_w_idx must have shape"),
]
ENTRY_POINTS = [
    EntryPoint("masked_im2col_forward", lambda: _arguments(6), "col", refusals=_GATHER_REFUSALS),
    EntryPoint("masked_col2im_forward", lambda: _arguments(2), "im", refusals=_SCATTER_REFUSALS),
]
LAYERS = {
    "mmcv.masked_conv2d": (
        lambda x, mask, weight, bias: ops.masked_conv2d(x, mask, weight, bias, 1),
        lambda: (torch.randn(1, 2, 4, 5), torch.rand(1, 4, 5) < 0.5, torch.randn(3, 2, 3, 3), torch.randn(3)),
    )
}
WRAPPERS = {"masked_conv2d": lambda *args: ops.masked_conv2d(*args[:6])}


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
