"""Build one of MMRotate's shipped configs with random weights, and make up an image for it."""

import collections
import collections.abc
from pathlib import Path
from unittest import mock

import mmdet
import torch
from mmdet.structures import DetDataSample
from mmengine.model import revert_sync_batchnorm
from mmengine.structures import InstanceData

from . import tiny_detector

# The wheel of 1.0.0rc1 imports a name that Python has moved, and refuses mmdet from 3.2 on.
collections.Sequence = collections.abc.Sequence
with mock.patch.object(mmdet, "__version__", "3.1.0"):
    import mmrotate
from mmrotate.registry import MODELS  # noqa: E402
from mmrotate.structures import RotatedBoxes  # noqa: E402
from mmrotate.utils import register_all_modules  # noqa: E402

CONFIGS = Path(mmrotate.__file__).parent / ".mim" / "configs"
# In units of the image's side.
OBJECTS = torch.tensor([[0.35, 0.4, 0.45, 0.25, 0.5], [0.7, 0.7, 0.4, 0.2, -0.7]])


def load(path):
    return tiny_detector.load(CONFIGS / path)


def build(config):
    register_all_modules()
    torch.manual_seed(0)
    model = revert_sync_batchnorm(MODELS.build(config.model))
    model.init_weights()
    return model


def batch(config, side=128, objects=OBJECTS):
    """Noise with some objects in it, as the kind of box that this config's pipeline ends with."""
    steps = tiny_detector.settings(config.train_dataloader)
    kinds = [step["box_type_mapping"]["gt_bboxes"] for step in steps if step.get("type") == "ConvertBoxType"]
    boxes = RotatedBoxes(objects * torch.tensor([side] * 4 + [1])).convert_to(kinds[-1] if kinds else "qbox")
    labels = torch.zeros(len(boxes), dtype=torch.int64)
    sample = DetDataSample(
        metainfo={"img_id": 0, "img_shape": (side, side), "ori_shape": (side, side), "scale_factor": (1.0, 1.0)},
        gt_instances=InstanceData(bboxes=boxes, labels=labels),
        ignored_instances=InstanceData(bboxes=boxes[:0], labels=labels[:0]),
    )
    image = torch.randint(256, (3, side, side), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return {"inputs": [image], "data_samples": [sample]}
