"""Whole models as they come, and on our kernels. Both sides share one set of random weights."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import torch
import torchvision
from torch import Tensor, nn

from visops.compat.torchvision import install, uninstall
from visops.compat.transformers import patch

from ..measure import Effort, check_agreement, interleaved
from ..pooling import random_rois
from ..report import Record, number, with_spread
from ..workload import Options

HEADER = ["Model", "Work", "As it comes, s", "On visops, s", "Ratio"]


class Model(NamedTuple):
    network: nn.Module
    predict: Callable[[], Tensor]
    losses: Callable[[], Tensor]
    on_visops: Callable[[], AbstractContextManager[Any]]


def rows(record: Record) -> Iterator[list[str]]:
    theirs, with_ours = ([ms / 1e3 for ms in record[side]] for side in ("peer_ms", "ms"))
    ratio = number(median(theirs) / median(with_ours))
    yield [record["model"], record["work"], with_spread(theirs), with_spread(with_ours), ratio]


def measure(options: Options) -> Iterator[Record]:
    builders = {
        "Mask R-CNN R50-FPN, 800x1344": _mask_rcnn,
        "DCNv2 ResNet-50, 400x672": _dcn_resnet,
        "Deformable DETR R50, 800x1344": _deformable_detr,
        "Mask2Former R50, 512x512": _mask2former,
    }
    for name, build in builders.items():
        if not options.selects(name):
            continue
        torch.manual_seed(0)
        model = build(options)
        for work, step in (("prediction", _predict), ("training step", _train)):
            calls = {"peer_ms": partial(step, model, nullcontext), "ms": partial(step, model, model.on_visops)}
            check_agreement(f"{name}: the {work} differs", calls["ms"](), calls["peer_ms"](), tolerance=1e-2)
            yield {"model": name, "work": work} | interleaved(calls, options, Effort(0, 4))


def _predict(model: Model, operators: Callable[[], AbstractContextManager[Any]]) -> Tensor:
    model.network.eval()
    with operators(), torch.inference_mode():
        return model.predict()


def _train(model: Model, operators: Callable[[], AbstractContextManager[Any]]) -> Tensor:
    model.network.train()
    for layer in _norms(model.network):
        layer.eval()
    # The same samples and, with no learning, the same weights on every step.
    torch.manual_seed(0)
    optimizer = torch.optim.SGD(model.network.parameters(), lr=0)
    optimizer.zero_grad()
    with operators():
        losses = model.losses()
        losses.sum().backward()
    optimizer.step()
    return losses.detach()


@contextmanager
def _installed() -> Iterator[None]:
    install()
    try:
        yield
    finally:
        uninstall()


def _mask_rcnn(options: Options) -> Model:
    size = options.size(800, 64), options.size(1344, 64)
    few = {"rpn_post_nms_top_n_test": 8, "box_batch_size_per_image": 8} if options.tiny else {}
    # With one class, random weights leave about as many candidates for NMS as trained ones do with eighty.
    network = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=2, min_size=size[0], max_size=size[1], **few
    )
    image = torch.rand(3, *size)
    _calibrate(network.backbone.body, network.transform.normalize(image)[None])
    boxes = random_rois(options.size(8, 1), 1, size, (32, 400))[:, 1:]
    masks = (torch.rand(len(boxes), *size) < 0.5).byte()
    target = {"boxes": boxes, "labels": torch.ones(len(boxes), dtype=torch.int64), "masks": masks}

    def losses() -> Tensor:
        return torch.stack(list(network([image], [target]).values()))

    return Model(network, lambda: network([image])[0]["scores"], losses, _installed)


class _Deformable(nn.Module):
    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.stride = plain.weight, plain.stride
        self.offsets = nn.Conv2d(plain.in_channels, 27, 3, plain.stride, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        offset, mask = self.offsets(input).split([18, 9], dim=1)
        return torchvision.ops.deform_conv2d(input, offset, self.weight, None, self.stride, 1, mask=mask.sigmoid())


def _dcn_resnet(options: Options) -> Model:
    network = torchvision.models.resnet50()
    for block in (*network.layer2, *network.layer3, *network.layer4):
        block.conv2 = _Deformable(block.conv2)
        # At full strength, thirteen random deformable layers magnify rounding until no two runs compare.
        nn.init.constant_(block.bn3.weight, 0.1)
    image, label = torch.randn(1, 3, options.size(400, 96), options.size(672, 96)), torch.tensor([0])
    with _installed():
        _calibrate(network, image)
    return Model(
        network, lambda: network(image), lambda: nn.functional.cross_entropy(network(image), label), _installed
    )


def _deformable_detr(options: Options) -> Model:
    return _from_transformers("DeformableDetrForObjectDetection", "logits", [2, 3, 4], (800, 1344), options)


def _mask2former(options: Options) -> Model:
    name = "Mask2FormerForUniversalSegmentation"
    return _from_transformers(name, "masks_queries_logits", [1, 2, 3, 4], (512, 512), options)


def _from_transformers(name: str, output: str, stages: list[int], size: tuple[int, int], options: Options) -> Model:
    import transformers

    kind, few = getattr(transformers, name), {"encoder_layers": 1, "decoder_layers": 2} if options.tiny else {}
    backbone = transformers.ResNetConfig(out_indices=stages, **{"depths": [1] * 4} if options.tiny else {})
    plain = kind(kind.config_class(backbone_config=backbone, **few))
    image = torch.randn(1, 3, *(options.size(side, 64) for side in size))
    _calibrate(plain, image)
    patched = copy.deepcopy(plain, {id(parameter): parameter for parameter in plain.parameters()})
    patch(patched)
    running = [plain]

    @contextmanager
    def on_visops() -> Iterator[None]:
        running.append(patched)
        yield
        running.pop()

    def predict() -> Tensor:
        return running[-1](image)[output]

    return Model(nn.ModuleList([plain, patched]), predict, lambda: predict().square().mean(), on_visops)


def _norms(network: nn.Module) -> list[nn.BatchNorm2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]


@torch.no_grad()
def _calibrate(network: nn.Module, images: Tensor) -> None:
    """Give the batch norms real statistics, without which a random network's activations overflow."""
    for layer in _norms(network):
        layer.momentum = 1.0
    network.train()(images)
