import importlib

import torch
from mmcv import ops

import visops

from ...contract.cases import assert_close
from ..entry_points import EXTENSION, EntryPoint, assert_same_two_derivatives


def _arguments():
    return {"input": torch.randn(2, 3, 4, 5), "filter": torch.randn(3, 2), "upx": 2, "downy": 2, "padx0": 1, "gain": 2}


ENTRY_POINTS = [EntryPoint("upfirdn2d", _arguments, refusals=[({"upx": 0}, ValueError, "up must be in")])]
LAYERS = {"mmcv.upsample2d": (ops.upsample2d, lambda: (torch.randn(2, 3, 4, 5), torch.randn(4)))}


def test_the_entry_point_serves_mmcvs_path_for_gpus():
    settings = {"up": (2, 1), "down": (1, 3), "padding": (2, 1, 3, 0), "flip_filter": True, "gain": 1.5}
    function = importlib.import_module("mmcv.ops.upfirdn2d")._upfirdn2d_cuda(**settings)
    for filter in (torch.randn(3, 4), torch.randn(3)):
        assert_same_two_derivatives(
            lambda x, filter=filter: function.apply(x, filter),
            lambda x, filter=filter: visops.upfirdn2d(x, filter, **settings),
            torch.randn(2, 3, 5, 6),
        )


def test_the_keywords_of_mmcv_1_put_the_channels_last():
    features, filter = torch.randn(2, 5, 6, 3), torch.randn(3, 4)
    settings = {"up_x": 2, "up_y": 1, "down_x": 1, "down_y": 2, "pad_x0": 1, "pad_x1": 2, "pad_y0": 0, "pad_y1": 3}
    got = EXTENSION["upfirdn2d"](features, filter, **settings)
    assert got.is_contiguous()
    assert_close(got.movedim(3, 1), visops.upfirdn2d(features.movedim(3, 1), filter, (2, 1), (1, 2), (1, 2, 0, 3)))
