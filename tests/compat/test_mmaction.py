"""MMAction2's Temporal Interlacing Network, the real user of tin_shift."""

import sys
from pathlib import Path
from types import SimpleNamespace

import mmaction
import torch
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmaction.utils import register_all_modules
from mmengine import Config

import visops
from scripts import tiny_detector

from ..tiers import slow

pytestmark = slow

CONFIG = ".mim/configs/recognition/tin/tin_imagenet-pretrained-r50_8xb6-1x1x8-40e_sthv1-rgb.py"


def test_tin_agrees_between_back_ends(monkeypatch, entered):
    # mmaction2's wheel imports this module, and lacks it.
    monkeypatch.setitem(sys.modules, "mmaction.models.localizers.drn.drn", SimpleNamespace(DRN=None))
    # Its multimodal models import names that transformers 5 lacks.
    monkeypatch.setattr("mmaction.utils.dependency.WITH_MULTIMODAL", False)
    register_all_modules()
    config = Config.fromfile(Path(mmaction.__file__).parent / CONFIG)
    config.model.backbone.update(pretrained=None, pretrained2d=False)
    model = MODELS.build(config.model)
    model.init_weights()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            # The last of each residual branch starts at zero, which would hide the shift inside that branch.
            torch.nn.init.constant_(module.weight, 0.5)
    start = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    frames = torch.randint(256, (8, 3, 64, 64), dtype=torch.uint8)

    results = []
    for name in ("numba", "reference"):
        model.load_state_dict(start)
        model.zero_grad()
        torch.manual_seed(0)
        clip = {"inputs": [frames], "data_samples": [ActionDataSample().set_gt_label(3)]}
        with visops.backend(name):
            scores = tiny_detector.predict(model, clip)[0].pred_score
            loss = tiny_detector.backpropagate(model, clip)
        results.append([scores, loss, *(parameter.grad for parameter in model.parameters())])

    for got, want in zip(*results, strict=True):
        assert got.isfinite().all()
        torch.testing.assert_close(got, want)
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    offset_weights = [name for name in start if name.endswith("offset_net.fc2.weight")]
    assert any(not torch.equal(model.state_dict()[name], start[name]) for name in offset_weights)
    assert entered == {"tin_shift"}
