"""Whole models with torchvision's operators and with ours. Both sides share one set of random weights."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import torchvision
from torch import Tensor, nn

from visops.compat import torchvision as ours

from ..measure import Effort, check_agreement, interleaved
from ..pooling import random_rois
from ..report import Record, number, with_spread
from ..workload import Options

HEADER = ["Model", "Work", "torchvision's operators, s", "Ours, s", "Ratio"]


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
    for name, build in (("Mask R-CNN R50-FPN, 800x1344", _mask_rcnn), ("DCNv2 ResNet-50, 400x672", _dcn_resnet)):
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
    levels = ["0", "1", "2", "3"]

    @contextmanager
    def on_visops() -> Iterator[None]:
        poolers = {"box_roi_pool": ours.MultiScaleRoIAlign(levels, 7, 2)}
        poolers["mask_roi_pool"] = ours.MultiScaleRoIAlign(levels, 14, 2)
        with (
            patch.dict(network.roi_heads._modules, poolers),
            patch("torchvision.ops.boxes.batched_nms", ours.batched_nms),
            patch("torchvision.models.detection.roi_heads.roi_align", ours.roi_align),
        ):
            yield

    def losses() -> Tensor:
        return torch.stack(list(network([image], [target]).values()))

    return Model(network, lambda: network([image])[0]["scores"], losses, on_visops)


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
    on_visops = partial(patch, "torchvision.ops.deform_conv2d", ours.deform_conv2d)
    with on_visops():
        _calibrate(network, image)
    return Model(network, lambda: network(image), lambda: nn.functional.cross_entropy(network(image), label), on_visops)


def _norms(network: nn.Module) -> list[nn.BatchNorm2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]


@torch.no_grad()
def _calibrate(network: nn.Module, images: Tensor) -> None:
    """Give the batch norms real statistics, without which a random network's activations overflow."""
    for layer in _norms(network):
        layer.momentum = 1.0
    network.train()(images)
