"""Build one of MMDetection's shipped configs with random weights, and run it on a small made-up image."""

from pathlib import Path

import mmdet
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, ReIDDataSample, TrackDataSample
from mmdet.structures.mask import BitmapMasks
from mmdet.utils import register_all_modules
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.structures import InstanceData, PixelData

CONFIGS = Path(mmdet.__file__).parent / ".mim" / "configs"
# In units of the image's sides.
OBJECTS = torch.tensor([[0.1, 0.15, 0.55, 0.7], [0.5, 0.4, 0.9, 0.95]])


def settings(node):
    """Every dictionary in a config."""
    if isinstance(node, dict):
        yield node
    if isinstance(node, (dict, list, tuple)):
        for child in list(node.values() if isinstance(node, dict) else node):
            yield from settings(child)


def load(path):
    """A config that names no checkpoint, and whose score threshold lets random weights reach NMS."""
    config = Config.fromfile(CONFIGS / path)
    for node in settings(config.model):
        if any("checkpoint" in entry for entry in settings(node.get("init_cfg"))):
            node["init_cfg"] = None
        for key in node.keys() & {"pretrained", "teacher_ckpt"}:
            node[key] = False if node[key] is True else None
        for key in [key for key, value in node.items() if value == "bert-base-uncased"]:
            node[key] = "google-bert/bert-base-uncased"
        if node.get("score_thr") is not None:
            node["score_thr"] = 0.0
        if isinstance(node.get("teacher_config"), str):
            node["teacher_config"] = load(Path(node["teacher_config"]).relative_to("configs"))
    return config


def build(config):
    register_all_modules()
    torch.manual_seed(0)
    model = revert_sync_batchnorm(MODELS.build(config.model))
    model.init_weights()
    return model


def predict(model, data):
    model.eval()
    with torch.no_grad():
        return model.test_step(data)


def backpropagate(model, data):
    """Fill the parameters' gradients, and return the loss."""
    model.train()
    losses = model(**model.data_preprocessor(data, True), mode="loss")
    loss, _ = model.parse_losses(losses)
    loss.backward()
    return loss.detach()


def batch(config, size=(128, 160), count=1):
    """Noise with two objects in it, in the form and with the annotations that this config's model takes."""
    kinds = {str(node.get("type")).rpartition(".")[2] for node in settings(config.model)}
    count = 4 if "ReIDDataPreprocessor" in kinds else 2 if "TrackDataPreprocessor" in kinds else count
    images = torch.randint(256, (count, 3, *size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    samples = [_annotations(config, size, frame) for frame in range(count)]
    if "TrackDataPreprocessor" in kinds:
        clip = TrackDataSample(video_data_samples=samples, metainfo={"key_frames_inds": [0], "ref_frames_inds": [1]})
        return {"inputs": [images], "data_samples": [clip]}
    if "ReIDDataPreprocessor" in kinds:
        samples = [ReIDDataSample().set_gt_label(person) for person in (0, 0, 1, 1)]
    return {"inputs": list(images), "data_samples": samples}


def _annotations(config, size, frame):
    height, width = size
    boxes = OBJECTS * torch.tensor([width, height, width, height])
    labels = torch.zeros(len(boxes), dtype=torch.int64)
    sample = DetDataSample(
        metainfo={
            "img_id": frame,
            "frame_id": frame,
            "ori_video_length": 2,
            "img_shape": size,
            "ori_shape": size,
            "scale_factor": (1.0, 1.0),
            "flip": False,
            "border": [0, height, 0, width],
            "homography_matrix": torch.eye(3).numpy(),
        },
        gt_instances=InstanceData(bboxes=boxes, labels=labels, instances_ids=torch.arange(len(boxes))),
        ignored_instances=InstanceData(bboxes=boxes[:0], labels=labels[:0]),
        gt_sem_seg=PixelData(sem_seg=torch.zeros(1, *size, dtype=torch.int64)),
    )
    if "language_model" in config.model:
        sample.set_metainfo({"text": ("cat", "dog"), "custom_entities": True})
    # Models change their behaviour when they find masks or proposals, so they get them only if they train on them.
    steps = list(settings(config.get("train_dataloader")))
    if any(step.get("with_mask") or step.get("type") == "LoadPanopticAnnotations" for step in steps):
        masks = torch.zeros(len(boxes), height, width, dtype=torch.uint8)
        for mask, (x1, y1, x2, y2) in zip(masks, boxes.long(), strict=True):
            mask[y1:y2, x1:x2] = 1
        sample.gt_instances.masks = BitmapMasks(masks.numpy(), *size)
    if any(step.get("type") == "LoadProposals" for step in steps):
        sample.proposals = InstanceData(bboxes=boxes + 2, scores=torch.ones(len(boxes)))
    return sample
