import importlib
from unittest import mock

import pytest
import torch

import visops

from ..entry_points import EntryPoint, assert_same_two_derivatives


def _arguments():
    values = {"x": torch.randn(2, 3, 4, 5), "si": torch.empty(0), "sx": 0, "sy": 0}
    return values | {"gain": 2, "slope": 0.2, "clamp": 1, "writeSigns": True}


ENTRY_POINTS = [
    EntryPoint("filtered_lrelu", dict, traces=False),
    EntryPoint("filtered_lrelu_act_", _arguments, traces=False),
]


@pytest.mark.filterwarnings("ignore:filtered_lrelu called")
@pytest.mark.parametrize("padding", [(5, 4, 6, 3), (-1, 7, 2, 2)], ids=str)
def test_the_entry_points_serve_mmcvs_path_for_gpus(padding):
    settings = {"up": 2, "down": 2, "padding": padding, "gain": 1.5, "slope": 0.2, "clamp": 1.0}
    function = importlib.import_module("mmcv.ops.filtered_lrelu")._filtered_lrelu_cuda(**settings)
    filters = torch.rand(6) / 3, torch.rand(3, 4) / 6
    with mock.patch.multiple(torch.cuda, current_stream=lambda _: None, default_stream=lambda _: None):
        assert_same_two_derivatives(
            lambda x, bias: function.apply(x, *filters, bias, None, 0, 0),
            lambda x, bias: visops.filtered_lrelu(x, *filters, bias, **settings),
            torch.randn(2, 3, 6, 7),
            torch.randn(3),
        )
